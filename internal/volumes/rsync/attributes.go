package rsync

import "strings"

const capabilityAttribute = "security.capability"

// attributes are digests of a file's extended attributes, by kind, and 0 for none.
// Labels such as SELinux's are left out, since they belong to each cluster.
type attributes struct {
	User, ACL, Capability uint64
	// NFS4ACL is set for an ACL that names a user or a group. It is never copied.
	NFS4ACL bool
}

func (a *attributes) sumFor(name string) *uint64 {
	switch {
	case strings.HasPrefix(name, "user."):
		return &a.User
	case strings.HasPrefix(name, "system.posix_acl_"):
		return &a.ACL
	case name == capabilityAttribute:
		return &a.Capability
	}
	return nil
}

// kept drops what the options, or the destination's want of root, leave out.
func (a attributes) kept(c *command, privileged bool) attributes {
	a.NFS4ACL = false
	if !c.has(xattrs) {
		a.User = 0
	}
	if !c.has(xattrs) || !privileged {
		a.Capability = 0
	}
	if !c.has(acls | perms) {
		a.ACL = 0
	}
	return a
}

// traits says which of rsync's options it takes to write or to remove them.
func (a attributes) traits() (t traits) {
	if a.User != 0 || a.Capability != 0 {
		t |= xattrs
	}
	if a.ACL != 0 {
		t |= acls
	}
	return t
}

// attributeArguments asks rsync for attributes only where a tree has some. They
// cost it several system calls a file, and not all storage can hold them.
func attributeArguments(v *survey) (args []string) {
	if v.attributes&acls != 0 {
		args = append(args, "--acls")
	}
	if v.attributes&xattrs == 0 {
		return args
	}
	rules := []string{"+x user.*", "-x *"}
	if v.volume.Privileged {
		rules = append([]string{"+x " + capabilityAttribute}, rules...)
	}
	args = append(args, "--xattrs")
	for _, rule := range rules {
		// The other side is sent no rules unless it deletes, and would remove its own labels.
		args = append(args, "--filter="+rule, "--remote-option=--filter="+strings.Replace(rule, " ", "_", 1))
	}
	return args
}

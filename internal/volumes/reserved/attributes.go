package reserved

import (
	"encoding/binary"
	"slices"
)

// NFS4ACL is shown for every file of an NFSv4 share, also where it only repeats the mode.
const NFS4ACL = "system.nfs4_acl"

// derivedAttributes are the label that a node gives a volume for each pod, and two other views of NFS4ACL.
var derivedAttributes = []string{"security.selinux", "system.nfs4_dacl", "system.nfs4_sacl"}

// AttributeName reports whether an extended attribute is the storage's, whatever its value.
func AttributeName(name string) bool { return slices.Contains(derivedAttributes, name) }

// Attribute reports whether an extended attribute is the storage's.
func Attribute(name string, value []byte) bool {
	return AttributeName(name) || name == NFS4ACL && namesNobody(value)
}

// namesNobody reports whether an ACL speaks only of those whom a mode covers. It is
// in XDR: a count, and for each entry a type, flags, a mask and a padded name.
func namesNobody(acl []byte) bool {
	const word, entryHead = 4, 16
	if len(acl) < word {
		return len(acl) == 0
	}
	count, rest := binary.BigEndian.Uint32(acl), acl[word:]
	for range count {
		if len(rest) < entryHead {
			return false
		}
		length := uint64(binary.BigEndian.Uint32(rest[entryHead-word:]))
		end := entryHead + (length+word-1)/word*word
		if uint64(len(rest)) < end || !slices.Contains([]string{"OWNER@", "GROUP@", "EVERYONE@"}, string(rest[entryHead:entryHead+length])) {
			return false
		}
		rest = rest[end:]
	}
	return true
}

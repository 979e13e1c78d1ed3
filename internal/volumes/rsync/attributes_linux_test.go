package rsync

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/programs"
)

// newAttributeRig has the mover image's rsync, since not every build copies ACLs, and folders on disk.
func newAttributeRig(t *testing.T) *rig {
	program := need.Program(t, "rsync")
	if root, err := programs.Unpacked("rsync"); err == nil {
		program = scriptFile(t, `LD_LIBRARY_PATH=$(echo `+root+`/usr/lib/*-linux-*) exec `+root+`/usr/bin/rsync "$@"`)
	}
	return newRigWith(t, program, (*testing.T).TempDir, nil)
}

// aclFor lets one more user read and write, in the kernel's encoding.
func aclFor(user uint32) string {
	const nobody = ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{0x01, 6, nobody}, {0x02, 6, user}, {0x04, 0, nobody}, {0x10, 6, nobody}, {0x20, 0, nobody}} {
		acl = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(acl, e[0]|e[1]<<16), e[2])
	}
	return string(acl)
}

func (r *rig) setAttribute(dir, name, attribute, value string) {
	r.Helper()
	err := unix.Setxattr(filepath.Join(dir, name), attribute, []byte(value), 0)
	if errors.Is(err, unix.ENOTSUP) {
		r.Skipf("%s cannot hold %s", dir, attribute)
	}
	r.must(err)
}

func (r *rig) wantAttribute(name, attribute, want string) {
	r.Helper()
	buf := make([]byte, 256)
	n, _ := unix.Getxattr(filepath.Join(r.dst, name), attribute, buf)
	if got := string(buf[:max(n, 0)]); got != want {
		r.Errorf("the copy of %s has %s %q, want %q", name, attribute, got, want)
	}
}

func TestAttributesAndACLsAreKeptAndLabelsLeftAlone(t *testing.T) {
	r := newAttributeRig(t)
	r.shell(r.src, "mkdir d; echo x >d/f; echo y >g")
	r.setAttribute(r.src, "g", "user.stale", "soon gone")
	r.warm()
	r.wantAttribute("g", "user.stale", "soon gone")

	r.must(unix.Removexattr(filepath.Join(r.src, "g"), "user.stale"))
	r.setAttribute(r.src, "d/f", "user.type", "text/csv")
	r.setAttribute(r.src, "d/f", "system.posix_acl_access", aclFor(1234))
	r.setAttribute(r.src, "d", "system.posix_acl_default", aclFor(4321))
	if os.Geteuid() == 0 {
		r.setAttribute(r.src, "d/f", "trusted.label", "the source's")
		r.setAttribute(r.dst, "g", "trusted.label", "the destination's")
		defer r.wantAttribute("d/f", "trusted.label", "")
		defer r.wantAttribute("g", "trusted.label", "the destination's")
	}
	r.finalAndCompare()
	r.wantAttribute("g", "user.stale", "")
	r.wantAttribute("d/f", "user.type", "text/csv")
	r.wantAttribute("d/f", "system.posix_acl_access", aclFor(1234))
	r.wantAttribute("d", "system.posix_acl_default", aclFor(4321))
}

func TestACopyWithoutItsAttributesIsFoundOut(t *testing.T) {
	r := newAttributeRig(t)
	r.shell(r.src, "echo x >f")
	r.setAttribute(r.src, "f", "user.type", "text/csv")
	r.wrapRsync(`exec $RSYNC "$@" --no-xattrs`)
	if _, err := r.Final(t.Context()); err == nil || !strings.Contains(err.Error(), otherAttributes.String()) {
		t.Errorf("got %v", err)
	}
}

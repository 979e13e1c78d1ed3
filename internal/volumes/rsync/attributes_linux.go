package rsync

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"davit.dev/davit/internal/volumes/reserved"
)

// mostAttributeBytes is the kernel's limit on a list of names, and on one value.
const mostAttributeBytes = 64 << 10

// readAttributes takes one system call for a file that has none.
func readAttributes(path string) (a attributes, _ error) {
	size, err := uninterrupted(func() (int, error) { return unix.Llistxattr(path, nil) })
	if size == 0 || errors.Is(err, unix.ENOTSUP) {
		return a, nil
	}
	buf := make([]byte, mostAttributeBytes)
	if size, err = uninterrupted(func() (int, error) { return unix.Llistxattr(path, buf) }); err != nil {
		return a, err
	}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		sum := a.sumFor(name)
		if sum == nil && name != reserved.NFS4ACL {
			continue
		}
		size, err := uninterrupted(func() (int, error) { return unix.Lgetxattr(path, name, buf) })
		switch {
		case errors.Is(err, unix.ENODATA), errors.Is(err, unix.ENOTSUP):
		case err != nil:
			return a, err
		case sum == nil:
			a.NFS4ACL = !reserved.Attribute(name, buf[:size])
		default:
			*sum += digest(name + "\x00" + string(buf[:size]))
		}
	}
	return a, nil
}

package rsync

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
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
		if sum == nil {
			continue
		}
		size, err := uninterrupted(func() (int, error) { return unix.Lgetxattr(path, name, buf) })
		if errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return a, err
		}
		*sum += digest(name + "\x00" + string(buf[:size]))
	}
	return a, nil
}

package postgrestest

import (
	"os"
	"syscall"
)

// notAsRoot gives root another ID, since PostgreSQL refuses to run as root.
// Another account could not reach the programs in root's cache folder.
func notAsRoot() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	ids := []syscall.SysProcIDMap{{ContainerID: 65534, HostID: 0, Size: 1}}
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
}

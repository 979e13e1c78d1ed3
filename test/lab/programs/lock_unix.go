//go:build unix

package programs

import (
	"os"
	"syscall"
)

// lock waits for an exclusive lock, which lasts until f is closed.
func lock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_EX) }

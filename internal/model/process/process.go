// Package process tells whether the process that left a lease, a lock or a pod
// behind has ended, so that a rerun on the same machine need not wait for it.
package process

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// space names the boot and the PID namespace in which this process's ID means
// something. It is empty where the system cannot say.
var space = sync.OnceValue(func() string {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if bootErr != nil || err != nil {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(append(boot, namespace...)))
})

// Self returns the mark of this process, for Ended.
func Self() string { return Mark(os.Getpid()) }

// Mark names a local process in a way that no other machine or container mistakes for one of its own.
func Mark(pid int) string { return space() + "/" + strconv.Itoa(pid) }

// Ended reports whether the process with this mark ran here, and runs no more.
// Of any other process, nothing is known.
func Ended(mark string) bool {
	where, id, _ := strings.Cut(mark, "/")
	pid, err := strconv.Atoi(id)
	return err == nil && where != "" && where == space() && Exited(pid)
}

// Exited is Ended for a caller that knows by other means that the ID is a local one.
func Exited(pid int) bool {
	if pid <= 0 {
		return false
	}
	found, err := os.FindProcess(pid)
	if err != nil { // only on Windows, which looks the process up
		return !errors.Is(err, fs.ErrPermission)
	}
	defer func() { _ = found.Release() }()
	// Unlike a look into /proc, a signal also sees the processes of other users.
	return runtime.GOOS != "windows" && errors.Is(found.Signal(syscall.Signal(0)), os.ErrProcessDone) || isZombie(pid)
}

// isZombie reports whether a process has ended and was not reaped, as in a container without an init.
func isZombie(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // Only Linux has it.
	return bytes.Contains(status, []byte("\nState:\tZ")) && bytes.Contains(status, []byte("\nThreads:\t1\n"))
}

package netns

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Check returns why this process cannot make a namespace, or nil.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("a node needs root")
	}
	if err := onSpareThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }); err != nil {
		return fmt.Errorf("a node needs its own network namespace: %w", err)
	}
	return nil
}

// Isolate restarts the program in a new namespace, and returns in the new run.
func Isolate() error {
	if Inside() {
		return nil
	}
	return restart(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		return raiseLoopback()
	})
}

// Join restarts the program in the namespace of a process, and returns in the
// new run.
func Join(pid int) error {
	path := fmt.Sprintf("/proc/%d/ns/net", pid)
	theirs, err := os.Readlink(path)
	if err != nil {
		return err
	}
	if ours, err := os.Readlink("/proc/thread-self/ns/net"); err != nil || ours == theirs {
		return err
	}
	return restart(func() error { return enter(path) })
}

// Outside runs f, and the processes that it starts, with the machine's network.
func Outside(f func() error) error {
	if !Inside() {
		return f()
	}
	return onSpareThread(func() error {
		if err := enter(os.Getenv(OutsideEnv)); err != nil {
			return err
		}
		return f()
	})
}

// restart is needed because a namespace belongs to a thread, and only exec
// brings a Go program back to one thread.
func restart(move func() error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if !Inside() {
		// Left open across exec, as the way back.
		fd, err := unix.Open("/proc/thread-self/ns/net", unix.O_RDONLY, 0)
		if err != nil {
			return err
		}
		if err := os.Setenv(OutsideEnv, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), fd)); err != nil {
			return err
		}
	}
	runtime.LockOSThread()
	if err := move(); err != nil {
		return fmt.Errorf("entering the lab's network: %w", err)
	}
	return unix.Exec(self, os.Args, os.Environ())
}

// onSpareThread runs f on a thread that no other goroutine will use again.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

func enter(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Setns(int(f.Fd()), unix.CLONE_NEWNET)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	req, err := unix.NewIfreq("lo")
	if err == nil {
		req.SetUint16(unix.IFF_UP)
		err = unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, req)
	}
	return errors.Join(err, unix.Close(fd))
}

// The main thread cannot exit, so it must never serve as a spare one: /proc/self
// would show its namespace for good.
func init() { runtime.LockOSThread() }

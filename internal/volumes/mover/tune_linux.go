package mover

import (
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// tuneForBulk suits a process to moving a volume over its standard streams.
func tuneForBulk() {
	// The heap is mostly buffers, which cost the collector nothing to mark.
	debug.SetGCPercent(25)
	// A pipe that holds a whole frame spares both its ends many wake-ups.
	for _, stream := range []int{unix.Stdin, unix.Stdout} {
		_, _ = unix.FcntlInt(uintptr(stream), unix.F_SETPIPE_SZ, frameTarget) // It may be no pipe.
	}
}

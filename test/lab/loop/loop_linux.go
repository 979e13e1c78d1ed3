package loop

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Attach returns a loop device for an image. The kernel frees it once nobody
// has it open, even if this process is killed.
func Attach(image string) (*os.File, error) {
	file, err := os.OpenFile(image, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := &unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("finding a free loop device: %w", err)
		}
		loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), config); err == nil {
			return loop, nil
		}
		_ = loop.Close()
		// Busy means that another process took it first.
		if !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("attaching %s: %w", loop.Name(), err)
		}
	}
}

// Release closes a device. A kubelet pins a block volume by stacking a
// second loop device on it, and leaves that behind if it is killed.
func Release(loop *os.File) error {
	defer loop.Close()
	var ours unix.Stat_t
	if err := unix.Fstat(int(loop.Fd()), &ours); err != nil {
		return err
	}
	devices, err := filepath.Glob("/dev/loop[0-9]*")
	for _, device := range devices {
		other, openErr := os.Open(device)
		if openErr != nil {
			continue
		}
		if info, unused := unix.IoctlLoopGetStatus64(int(other.Fd())); unused == nil && info.Rdevice == ours.Rdev {
			err = errors.Join(err, unix.IoctlSetInt(int(other.Fd()), unix.LOOP_CLR_FD, 0))
		}
		_ = other.Close()
	}
	return err
}

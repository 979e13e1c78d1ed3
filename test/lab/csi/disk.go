package csi

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"davit.dev/davit/test/lab/loop"
)

// snapshotFolder is what Behaviour.SnapshotFolder shows.
const snapshotFolder = ".snapshot"

// A disk is an image file on a loop device.
type disk struct {
	image  string
	device *os.File
	// folder is where this process has the file system mounted, to freeze it and
	// for tests to read it. It is empty for a block volume.
	folder string
}

// newDisk makes a disk that is empty, or else a copy of the image from. A copy's
// file system keeps the size that it had.
func newDisk(path string, size int64, from string, block bool) (_ *disk, err error) {
	d := &disk{image: path + ".img"}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.remove())
		}
	}()
	if from != "" {
		err = copySparse(from, d.image)
	} else {
		err = os.WriteFile(d.image, nil, 0o600)
	}
	if err == nil {
		err = os.Truncate(d.image, size)
	}
	if err == nil && from == "" && !block {
		err = run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-I", "256", "-E", "lazy_itable_init=1,lazy_journal_init=1", d.image)
	}
	if err == nil {
		d.device, err = loop.Attach(d.image)
	}
	if err == nil && !block {
		err = d.mount(path)
	}
	return d, err
}

func (d *disk) mount(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	if err := run("mount", "--no-mtab", "-t", "ext4", "-o", "noinit_itable", d.device.Name(), folder); err != nil {
		return err
	}
	d.folder = folder
	return nil
}

func (d *disk) addSnapshotFolder() error {
	dir := filepath.Join(d.folder, snapshotFolder, "hourly.0")
	return errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "earlier"), []byte("an earlier state\n"), 0o644))
}

func (d *disk) remove() (err error) {
	if d.folder != "" {
		err = errors.Join(run("umount", "--no-mtab", "--lazy", d.folder), os.Remove(d.folder))
	}
	if d.device != nil {
		err = errors.Join(err, loop.Release(d.device))
	}
	return errors.Join(err, os.RemoveAll(d.image))
}

// copyAtOnce copies each disk to its path. Every file system is frozen before the
// first copy and until after the last, so all are of one instant. A block volume
// cannot be frozen.
func copyAtOnce(copies map[*disk]string) (err error) {
	for d := range copies {
		if d.folder == "" {
			continue
		}
		if err := run("fsfreeze", "--freeze", d.folder); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, run("fsfreeze", "--unfreeze", d.folder)) }()
	}
	for d, path := range copies {
		if err := errors.Join(d.device.Sync(), copySparse(d.image, path)); err != nil {
			return err
		}
	}
	return nil
}

func copySparse(from, to string) error { return run("cp", "--sparse=always", from, to) }

func run(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}

package standin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

type backing string

const (
	directory backing = "directory"
	hostPath  backing = "hostPath"
	ext4      backing = "ext4"
	block     backing = "block"
)

type disk struct {
	name    string
	backing backing
	size    int64
	// snapshot names the disk to start as a copy of.
	snapshot string
}

// Disks keeps one cluster's volumes and snapshots in a folder.
type Disks struct {
	dir string

	mu      sync.Mutex // guards the rest, and the folder
	volumes map[string]*volume
	closed  bool
}

type volume struct {
	// path is a folder, or the device of a block volume.
	path    string
	loop    *os.File
	mounted bool
}

var errClosed = errors.New("the lab is stopping")

// NewDisks uses dir, whose mounts must propagate to the nodes.
func NewDisks(dir string) *Disks { return &Disks{dir: dir, volumes: map[string]*volume{}} }

func (d *Disks) image(name string) string { return filepath.Join(d.dir, name+".img") }

// create returns the path of a volume, making it if it is new.
func (d *Disks) create(spec disk) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return "", errClosed
	}
	if v := d.volumes[spec.name]; v != nil {
		return v.path, nil
	}
	v := &volume{path: filepath.Join(d.dir, spec.name)}
	d.volumes[spec.name] = v
	var err error
	switch spec.backing {
	case directory, hostPath:
		err = errors.Join(os.Mkdir(v.path, 0o777), os.Chmod(v.path, 0o777))
	case ext4, block:
		err = d.attach(v, spec)
	default:
		err = fmt.Errorf("unknown backing %q", spec.backing)
	}
	if err != nil {
		return "", errors.Join(err, d.discard(spec.name))
	}
	return v.path, nil
}

func (d *Disks) attach(v *volume, spec disk) (err error) {
	if err := d.makeImage(spec); err != nil {
		return err
	}
	if v.loop, err = attachLoop(d.image(spec.name)); err != nil {
		return err
	}
	if spec.backing == block {
		v.path = v.loop.Name()
		return nil
	}
	if err := os.Mkdir(v.path, 0o755); err != nil {
		return err
	}
	err = run("mount", "--no-mtab", "-t", "ext4", "-o", "noinit_itable", v.loop.Name(), v.path)
	v.mounted = err == nil
	return err
}

func (d *Disks) makeImage(spec disk) error {
	image := d.image(spec.name)
	if spec.snapshot != "" {
		return copySparse(d.image(spec.snapshot), image)
	}
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, spec.size)); err != nil || spec.backing == block {
		return err
	}
	return run("mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-I", "256", "-E", "lazy_itable_init=1,lazy_journal_init=1", image)
}

// snapshot copies a volume as it is at one instant.
func (d *Disks) snapshot(volumeName, name string) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	v := d.volumes[volumeName]
	if v == nil || v.loop == nil {
		return fmt.Errorf("volume %q does not support snapshots", volumeName)
	}
	if v.mounted {
		if err := run("fsfreeze", "--freeze", v.path); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, run("fsfreeze", "--unfreeze", v.path)) }()
	}
	return errors.Join(v.loop.Sync(), copySparse(d.image(volumeName), d.image(name)))
}

// remove deletes a volume or a snapshot.
func (d *Disks) remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.discard(name)
}

func (d *Disks) discard(name string) (err error) {
	path := filepath.Join(d.dir, name)
	if v := d.volumes[name]; v != nil {
		delete(d.volumes, name)
		if v.mounted {
			err = run("umount", "--no-mtab", "--lazy", path)
		}
		if v.loop != nil {
			err = errors.Join(err, releaseLoop(v.loop))
		}
	}
	return errors.Join(err, os.RemoveAll(path), os.RemoveAll(d.image(name)))
}

// Close deletes every volume, and gives back the machine's loop devices.
func (d *Disks) Close() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for name := range d.volumes {
		err = errors.Join(err, d.discard(name))
	}
	return err
}

func copySparse(from, to string) error {
	return run("cp", "--sparse=always", from, to)
}

func run(name string, args ...string) error {
	if out, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}

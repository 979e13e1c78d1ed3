package standin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"davit.dev/davit/test/lab/loop"
)

type backing string

const (
	directory backing = "directory"
	hostPath  backing = "hostPath"
	block     backing = "block"
)

type disk struct {
	name    string
	backing backing
	size    int64
}

// Disks keeps one cluster's volumes in a folder.
type Disks struct {
	dir string

	mu      sync.Mutex // guards the rest, and the folder
	volumes map[string]*volume
	closed  bool
}

type volume struct {
	// path is a folder, or the device of a block volume.
	path string
	loop *os.File
}

var errClosed = errors.New("the lab is stopping")

// NewDisks uses dir, which the nodes must see too.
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
	case block:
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
	image := d.image(spec.name)
	if err := errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, spec.size)); err != nil {
		return err
	}
	if v.loop, err = loop.Attach(image); err == nil {
		v.path = v.loop.Name()
	}
	return err
}

func (d *Disks) remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.discard(name)
}

func (d *Disks) discard(name string) (err error) {
	path := filepath.Join(d.dir, name)
	if v := d.volumes[name]; v != nil {
		delete(d.volumes, name)
		if v.loop != nil {
			err = loop.Release(v.loop)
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

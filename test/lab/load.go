package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"davit.dev/davit/test/lab/image"
)

// A long-lived lab gets a new image for every change to the checkout, so it
// forgets those that nobody has asked for in this long.
const imageLifetime = time.Hour

// Load puts an image on every node, unless it is there already.
func (l *Lab) Load(img image.Image) error {
	id, err := img.ID()
	if err != nil {
		return err
	}
	record := l.path(id + ".loaded")
	if loaded, err := os.ReadFile(record); err != nil || string(loaded) != img.Name {
		archive := l.path(fmt.Sprintf("%s-%d.tar", id, os.Getpid()))
		defer os.Remove(archive)
		if err := img.Write(archive); err != nil {
			return err
		}
		if err := l.LoadArchive(archive); err != nil {
			return err
		}
	}
	return errors.Join(os.WriteFile(record, []byte(img.Name), 0o600), l.forgetOldImages())
}

// LoadArchive imports a file in the format of `docker save` on every node.
func (l *Lab) LoadArchive(path string) error {
	if !l.hasNodes() {
		return errors.New("this lab has no node to load an image on")
	}
	return l.ctr("images", "import", path)
}

func (l *Lab) forgetOldImages() error {
	records, err := filepath.Glob(l.path("*.loaded"))
	if err != nil {
		return err
	}
	old, wanted := map[string]string{}, map[string]bool{}
	for _, record := range records {
		info, statErr := os.Stat(record)
		name, readErr := os.ReadFile(record)
		switch {
		case statErr != nil || readErr != nil: // Another process has just forgotten it.
		case time.Since(info.ModTime()) < imageLifetime:
			wanted[string(name)] = true
		default:
			old[record] = string(name)
		}
	}
	for record, name := range old {
		args := []string{"images", "remove", "sha256:" + strings.TrimSuffix(filepath.Base(record), ".loaded")}
		if !wanted[name] { // A newer image may have taken the name over.
			args = append(args, name)
		}
		// Whoever removes the record removes the image.
		if os.Remove(record) == nil {
			if err := l.ctr(args...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Lab) ctr(args ...string) error {
	var group errgroup.Group
	for i := range l.Clusters {
		for _, n := range l.nodes(i) {
			group.Go(func() error {
				return l.run("ctr", append([]string{"--address", n.socket(), "--namespace", "k8s.io"}, args...)...)
			})
		}
	}
	return group.Wait()
}

// run runs one of the lab's programs to its end.
func (l *Lab) run(name string, args ...string) error {
	if out, err := exec.Command(filepath.Join(l.Bin(), name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

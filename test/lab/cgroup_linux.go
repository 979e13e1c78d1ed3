package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups are the folders under which one node keeps its pods.
type cgroups struct {
	dirs []string
	// hierarchies are the mount options of version 1, and empty with version 2.
	hierarchies []string
}

// cgroupParents says where a node's cgroups go, given /proc/self/cgroup. With
// version 1 that is below the caller's own. With version 2 it is the root, since
// no other cgroup may both hold processes and hand controllers down.
func cgroupParents(membership string) cgroups {
	var parents cgroups
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && fields[1] != "" {
			parents.hierarchies = append(parents.hierarchies, fields[1])
			parents.dirs = append(parents.dirs, filepath.Join(cgroupRoot, strings.TrimPrefix(fields[1], "name="), fields[2]))
		}
	}
	if len(parents.dirs) == 0 {
		parents.dirs = []string{cgroupRoot}
	}
	return parents
}

func ownCgroupParents() (cgroups, error) {
	if _, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers")); err == nil {
		return cgroupParents(""), nil
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	return cgroupParents(string(membership)), err
}

func checkCgroups() error {
	parents, err := ownCgroupParents()
	if err != nil {
		return err
	}
	for _, dir := range parents.dirs {
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("a node needs to make a cgroup in %s: %w", dir, err)
		}
	}
	return nil
}

// makeCgroups returns what it has made even when it fails.
func makeCgroups(node string) (cgroups, error) {
	parents, err := ownCgroupParents()
	if err != nil {
		return cgroups{}, err
	}
	made := cgroups{hierarchies: parents.hierarchies}
	if len(made.hierarchies) == 0 {
		control := filepath.Join(cgroupRoot, "cgroup.subtree_control")
		if err := os.WriteFile(control, []byte("+cpu +cpuset +memory +pids"), 0); err != nil {
			return made, fmt.Errorf("enabling controllers (in a container, first move its processes out of the root cgroup): %w", err)
		}
	}
	name := "davit-lab-" + node + "-" + rand.Text()[:8]
	for _, parent := range parents.dirs {
		dir := filepath.Join(parent, name)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return made, err
		}
		made.dirs = append(made.dirs, dir)
		// A new cpuset of version 1 is empty, and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
					return made, err
				}
			}
		}
	}
	return made, nil
}

func (c cgroups) add(pid int) (err error) {
	for _, dir := range c.dirs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
	}
	return err
}

func (c cgroups) remove() error {
	var all []string
	for _, dir := range c.dirs {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				all = append(all, path)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	// A cgroup stays busy for a moment after its last process has ended.
	deadline := time.Now().Add(30 * time.Second)
	for _, dir := range slices.Backward(all) {
		err := os.Remove(dir)
		for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(50 * time.Millisecond)
			err = os.Remove(dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package usage

import (
	"slices"
	"strings"
)

// Velero's lists of pod volume names.
const (
	OptInAnnotation  = "backup.velero.io/backup-volumes"
	OptOutAnnotation = "backup.velero.io/backup-volumes-excludes"
)

func (c *Consumer) listed(annotation string) []string {
	names := strings.Split(c.Annotations[annotation], ",")
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// OptedIn reports whether the volume is listed for a live copy.
func (m Mount) OptedIn() bool { return slices.Contains(m.listed(OptInAnnotation), m.Volume) }

// OptedOut reports whether the volume is listed to be left out of backups.
func (m Mount) OptedOut() bool { return slices.Contains(m.listed(OptOutAnnotation), m.Volume) }

// AllOptOut reports whether there are mounts, and each is of a pod that opts it out.
func AllOptOut(mounts []Mount) bool {
	return len(mounts) > 0 && !slices.ContainsFunc(mounts, func(m Mount) bool { return !m.IsPod() || !m.OptedOut() })
}

// OptIns returns the names that it opts in, and does not opt out as well. It need not have such volumes.
func (c *Consumer) OptIns() []string {
	names := slices.Compact(slices.Sorted(slices.Values(c.listed(OptInAnnotation))))
	return slices.DeleteFunc(names, func(name string) bool { return Mount{c, name}.OptedOut() })
}

// OptedInEmptyDirs returns the names of the emptyDir volumes that a backup copies.
func (c *Consumer) OptedInEmptyDirs() []string {
	return slices.DeleteFunc(c.OptIns(), func(name string) bool {
		v := c.VolumeNamed(name)
		return v == nil || v.EmptyDir == nil
	})
}

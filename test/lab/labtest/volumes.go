package labtest

import (
	"fmt"
	"testing"
)

// VolumeRoot returns the folder under which this process finds the paths of the
// lab's PersistentVolumes, with the file systems that the lab has mounted there.
// It skips the test for given clusters, whose volumes are elsewhere.
func VolumeRoot(t testing.TB) string {
	t.Helper()
	l := nodes(t).lab
	if l == nil {
		t.Skip("this test reads volumes directly, which only the lab allows")
		return ""
	}
	return fmt.Sprintf("/proc/%d/root", l.PID)
}

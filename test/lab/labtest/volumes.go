package labtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/test/lab/csi"
)

// VolumeRoot returns the folder under which this process finds any VolumePath,
// with the file system that the lab has mounted there.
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

// VolumePath returns where the lab keeps a volume's files, or "" if it has none.
func VolumePath(volume *corev1.PersistentVolume) string {
	switch spec := volume.Spec; {
	case spec.Local != nil:
		return spec.Local.Path
	case spec.HostPath != nil:
		return spec.HostPath.Path
	case spec.CSI != nil:
		return spec.CSI.VolumeAttributes[csi.FolderAttribute]
	}
	return ""
}

// VolumeFolder waits for a claim to be bound, and returns where this process
// finds its files. It skips the test if they are not on this machine.
func (c *Cluster) VolumeFolder(t testing.TB, namespace, name string) string {
	t.Helper()
	api := c.API(t)
	var volume corev1.PersistentVolume
	Eventually(t, func() error {
		var claim corev1.PersistentVolumeClaim
		if err := api.Get(t.Context(), "/api/v1/namespaces/"+namespace+"/persistentvolumeclaims/"+name, &claim); err != nil {
			return err
		}
		if claim.Spec.VolumeName == "" {
			return fmt.Errorf("claim %s is not bound", name)
		}
		return api.Get(t.Context(), "/api/v1/persistentvolumes/"+claim.Spec.VolumeName, &volume)
	})
	path := VolumePath(&volume)
	if volume.Spec.CSI != nil {
		path = filepath.Join(VolumeRoot(t), path)
	}
	if _, err := os.Stat(path); err != nil {
		t.Skipf("this cluster's volumes are not on this machine: %v", err)
	}
	return path
}

package labtest

import (
	"cmp"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"davit.dev/davit/test/lab/csi"
)

// ClassSpec describes a StorageClass of the lab's CSI driver.
type ClassSpec struct {
	// Driver is csi.Snapshots unless it is set.
	Driver csi.Driver
	// Immediate binds claims at once, and Retain keeps released volumes.
	Immediate, Retain bool
	Behaviour         csi.Behaviour
}

// A StorageClass belongs to one test. How it behaves affects only its own volumes
// and their snapshots.
type StorageClass struct {
	Name  string
	holds csi.Holds
}

// NewClass makes a StorageClass that is deleted when the test ends. It skips the
// test for given clusters, which lack the lab's driver.
func (c *Cluster) NewClass(t testing.TB, spec ClassSpec) *StorageClass {
	t.Helper()
	l := nodes(t).lab
	if l == nil {
		t.Skip("this test needs the lab's CSI driver")
		return nil
	}
	made := &StorageClass{Name: Name(t), holds: l.Holds()}
	class := cmp.Or(spec.Driver, csi.Snapshots).Class(made.Name, spec.Behaviour)
	if spec.Immediate {
		class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	}
	if spec.Retain {
		class.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
	}
	c.DeleteLater(t, "storageclass/"+made.Name)
	// What is held cannot be deleted.
	t.Cleanup(func() { made.Release(t, csi.Stages...) })
	if err := c.API(t).Create(t.Context(), "/apis/storage.k8s.io/v1/storageclasses", class); err != nil {
		t.Fatal(err)
	}
	return made
}

// Hold keeps the class's volumes and snapshots from passing these stages, until Release.
func (s *StorageClass) Hold(t testing.TB, stages ...csi.Stage) {
	t.Helper()
	for _, stage := range stages {
		if err := s.holds.Hold(s.Name, stage); err != nil {
			t.Error(err)
		}
	}
}

// Release ends a Hold. The sidecars notice within two seconds.
func (s *StorageClass) Release(t testing.TB, stages ...csi.Stage) {
	t.Helper()
	for _, stage := range stages {
		if err := s.holds.Release(s.Name, stage); err != nil {
			t.Error(err)
		}
	}
}

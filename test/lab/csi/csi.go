// Package csi is the lab's CSI driver, which the real sidecars and kubelet call.
//
// A volume is an image file on a loop device, and a snapshot is a copy of the image
// that is made while its file system is frozen. The parameters of a StorageClass
// tell the driver to behave as one cloud or another does; see Behaviour and Holds.
package csi

import (
	"context"
	"errors"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/test/lab/standin"
)

// A Driver is one of the names under which the driver is installed. There are several
// because snapshot classes belong to a driver, and not to a StorageClass. Its value
// is the name of its usual StorageClass, and of any snapshot classes.
type Driver string

// The drivers.
const (
	// Plain has no snapshots.
	Plain Driver = "sized"
	// Snapshots has snapshots of one volume at a time.
	Snapshots Driver = "snapshots"
	// Groups has group snapshots too.
	Groups Driver = "groups"
)

// Drivers lists them all.
var Drivers = []Driver{Plain, Snapshots, Groups}

// Name is what Kubernetes calls the driver.
func (d Driver) Name() string { return string(d) + ".lab.davit.dev" }

// HasSnapshots reports whether the driver needs a csi-snapshotter.
func (d Driver) HasSnapshots() bool { return d != Plain }

// Class returns a StorageClass that waits for the first consumer.
func (d Driver) Class(name string, b Behaviour) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: name},
		Provisioner:       d.Name(),
		Parameters:        b.parameters(name),
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// snapshotClass is a VolumeSnapshotClass or a VolumeGroupSnapshotClass.
type snapshotClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Driver            string `json:"driver"`
	DeletionPolicy    string `json:"deletionPolicy"`
}

// Install creates what is missing of the CSIDriver and its classes. It needs the snapshot CRDs.
func (d Driver) Install(ctx context.Context, api *standin.Client) error {
	addClass := func(apiVersion, kind, resource string) error {
		return api.Create(ctx, "/apis/"+apiVersion+"/"+resource, snapshotClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
			ObjectMeta: metav1.ObjectMeta{Name: string(d)},
			Driver:     d.Name(), DeletionPolicy: "Delete",
		})
	}
	// The usual classes are shared, so they have no name that a test could hold.
	class := d.Class(string(d), Behaviour{})
	class.Parameters = nil
	err := errors.Join(
		api.Create(ctx, "/apis/storage.k8s.io/v1/storageclasses", class),
		api.Create(ctx, "/apis/storage.k8s.io/v1/csidrivers", storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: d.Name()},
			Spec: storagev1.CSIDriverSpec{
				AttachRequired: new(false),
				FSGroupPolicy:  new(storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy),
			},
		}),
	)
	if d.HasSnapshots() {
		err = errors.Join(err, addClass("snapshot.storage.k8s.io/v1", "VolumeSnapshotClass", "volumesnapshotclasses"))
	}
	if d == Groups {
		err = errors.Join(err, addClass("groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses"))
	}
	return err
}

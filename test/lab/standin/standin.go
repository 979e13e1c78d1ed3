// Package standin does for a lab cluster what a cloud does for a real one: it
// provisions volumes, snapshots them, and gives load balancers an address.
//
// No CSI driver is involved. Volumes are `local` or `hostPath` ones, and the
// snapshotter serves the real snapshot API by freezing and copying a disk image.
package standin

import (
	"context"
	"errors"
	"log"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The provisioners. Any StorageClass that names one works.
const (
	// Provisioner makes volumes as the class's "backing" parameter says:
	// "directory" (the default), "hostPath" or "ext4".
	Provisioner = "local.lab.davit.dev"
	// SnapshotDriver makes ext4 volumes, and snapshots of them.
	SnapshotDriver = "snapshot.lab.davit.dev"
)

// The StorageClasses of a cluster with nodes. Each also serves claims with
// volumeMode Block, from a loop device.
const (
	// DefaultClass waits for the first consumer, and honours fsGroup.
	DefaultClass = "standard"
	// ImmediateClass binds at once, on the first node.
	ImmediateClass = "immediate"
	// SharedClass stands in for NFS: it is on every node, and ignores fsGroup.
	SharedClass = "shared"
	// SizedClass has file systems of the requested size, with a lost+found.
	SizedClass = "sized"
	// SnapshotClass is like SizedClass, and has a VolumeSnapshotClass of the same name.
	SnapshotClass = "snapshots"
)

const (
	claimsPath          = "/api/v1/persistentvolumeclaims"
	volumesPath         = "/api/v1/persistentvolumes"
	servicesPath        = "/api/v1/services"
	classesPath         = "/apis/storage.k8s.io/v1/storageclasses"
	snapshotAPI         = "snapshot.storage.k8s.io/v1"
	snapshotsPath       = "/apis/" + snapshotAPI + "/volumesnapshots"
	contentsPath        = "/apis/" + snapshotAPI + "/volumesnapshotcontents"
	snapshotClassesPath = "/apis/" + snapshotAPI + "/volumesnapshotclasses"
)

// CreateClasses adds the classes that are missing. It needs the snapshot CRDs.
func CreateClasses(ctx context.Context, api *Client) error {
	class := func(name, provisioner string, b backing, mode storagev1.VolumeBindingMode) error {
		c := storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name},
			Provisioner: provisioner, Parameters: map[string]string{"backing": string(b)}, VolumeBindingMode: &mode,
		}
		if name == DefaultClass {
			c.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		return api.Create(ctx, classesPath, c)
	}
	return errors.Join(
		class(DefaultClass, Provisioner, directory, storagev1.VolumeBindingWaitForFirstConsumer),
		class(ImmediateClass, Provisioner, directory, storagev1.VolumeBindingImmediate),
		class(SharedClass, Provisioner, hostPath, storagev1.VolumeBindingImmediate),
		class(SizedClass, Provisioner, ext4, storagev1.VolumeBindingWaitForFirstConsumer),
		class(SnapshotClass, SnapshotDriver, ext4, storagev1.VolumeBindingWaitForFirstConsumer),
		api.Create(ctx, snapshotClassesPath, snapshotClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: snapshotAPI, Kind: "VolumeSnapshotClass"},
			ObjectMeta: metav1.ObjectMeta{Name: SnapshotClass},
			Driver:     SnapshotDriver, DeletionPolicy: "Delete",
		}),
	)
}

// Options describe the cluster to Run.
type Options struct {
	Disks *Disks
	// DefaultNode gets the volumes for which the scheduler chose no node.
	DefaultNode string
	// LoadBalancers is the range of their addresses, which must be routed to a node.
	LoadBalancers string
}

type controller struct {
	Options
	api *Client
}

// Run serves a cluster until ctx ends.
func Run(ctx context.Context, api *Client, opts Options) {
	c := &controller{Options: opts, api: api}
	go c.loop(ctx, c.provisionClaims, claimsPath, classesPath, snapshotsPath)
	go c.loop(ctx, c.deleteReleased, volumesPath)
	go c.loop(ctx, c.syncSnapshots, snapshotsPath, contentsPath)
	c.loop(ctx, c.assignAddresses, servicesPath)
}

// loop runs a pass over all objects after any change, and again after a failure.
func (c *controller) loop(ctx context.Context, pass func(context.Context) error, paths ...string) {
	due := make(chan struct{}, 1)
	trigger := func() {
		select {
		case due <- struct{}{}:
		default:
		}
	}
	for _, path := range paths {
		go c.api.watch(ctx, path, trigger)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		if err := pass(ctx); err != nil {
			log.Print(err)
			trigger()
			time.Sleep(time.Second)
		}
		// A burst of changes then takes few passes.
		time.Sleep(50 * time.Millisecond)
	}
}

// deleteExactly fails if the object has changed since it was read.
func (c *controller) deleteExactly(ctx context.Context, path string, meta metav1.ObjectMeta) error {
	return c.api.send(ctx, "DELETE", path+"/"+meta.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &meta.UID, ResourceVersion: &meta.ResourceVersion},
	})
}

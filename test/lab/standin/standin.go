// Package standin does for a lab cluster what its add-ons and its cloud do for a
// real one, such as to provision `local` and `hostPath` volumes and to give load
// balancers an address. Package csi has the volumes with a real driver.
package standin

import (
	"context"
	"errors"
	"log"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Provisioner serves any StorageClass that names it. It makes volumes as the
// class's "backing" parameter says: "directory" (the default) or "hostPath".
const Provisioner = "local.lab.davit.dev"

// The StorageClasses of a cluster with nodes. Each also serves claims with
// volumeMode Block, from a loop device.
const (
	// DefaultClass waits for the first consumer, and honours fsGroup.
	DefaultClass = "standard"
	// ImmediateClass binds at once, on the first node.
	ImmediateClass = "immediate"
	// SharedClass stands in for NFS: it is on every node, and ignores fsGroup.
	SharedClass = "shared"
)

const (
	claimsPath   = "/api/v1/persistentvolumeclaims"
	volumesPath  = "/api/v1/persistentvolumes"
	servicesPath = "/api/v1/services"
	classesPath  = "/apis/storage.k8s.io/v1/storageclasses"
)

// CreateClasses adds the classes that are missing.
func CreateClasses(ctx context.Context, api *Client) error {
	class := func(name string, b backing, mode storagev1.VolumeBindingMode) error {
		c := storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name},
			Provisioner: Provisioner, Parameters: map[string]string{"backing": string(b)}, VolumeBindingMode: &mode,
		}
		if name == DefaultClass {
			c.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		return api.Create(ctx, classesPath, c)
	}
	return errors.Join(
		class(DefaultClass, directory, storagev1.VolumeBindingWaitForFirstConsumer),
		class(ImmediateClass, directory, storagev1.VolumeBindingImmediate),
		class(SharedClass, hostPath, storagev1.VolumeBindingImmediate),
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
	go c.loop(ctx, c.provisionClaims, claimsPath, classesPath)
	go c.loop(ctx, c.deleteReleased, volumesPath)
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

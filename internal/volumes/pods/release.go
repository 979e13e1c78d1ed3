package pods

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

// releaseStorage sees to it that deleting a temporary object frees the storage
// behind it, whatever its class would retain.
var releaseStorage = map[schema.GroupKind]func(context.Context, *cluster.Client, *object.Object) error{
	object.PersistentVolumeClaim:                     releaseVolume,
	snapshotapi.Snapshots.GroupKind():                releaseSnapshotContent,
	snapshotapi.GroupAPIs[0].Snapshots().GroupKind(): releaseGroup,
}

// Release does now what the object's removal would do first. A controller acts on a
// deletion by what it has cached, so a policy that changes just before may come too late.
func (r *Runner) Release(ctx context.Context, t *Transient) {
	if o, err := r.client.Get(ctx, t.resource, t.Key.Namespace, t.Key.Name); err == nil {
		_ = releaseStorage[t.resource.GroupKind()](ctx, r.client, o) // The removal tries again, and reports.
	}
}

// specPatch is a merge patch of one field of a spec.
type specPatch struct {
	Spec map[string]string `json:"spec"`
}

// optional overlooks what is gone, and what a user with narrow rights cannot read.
func optional(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

package pods

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

const snapshotGroup = "snapshot.storage.k8s.io"

type snapshotContent struct {
	Spec struct {
		DeletionPolicy string                 `json:"deletionPolicy"`
		Snapshot       corev1.ObjectReference `json:"volumeSnapshotRef"`
		Group          corev1.ObjectReference `json:"volumeGroupSnapshotRef"`
	} `json:"spec"`
}

var (
	snapshots = cluster.Namespaced[metav1.PartialObjectMetadata](snapshotGroup, "v1", "VolumeSnapshot", "volumesnapshots")
	// SnapshotContents must be patched for a snapshot to free the storage that its class would retain.
	SnapshotContents = cluster.ClusterScoped[snapshotContent](snapshotGroup, "v1", "VolumeSnapshotContent", "volumesnapshotcontents")
)

// releaseStorage sees to it that deleting a temporary object frees the storage
// behind it, whatever its class would retain.
var releaseStorage = map[schema.GroupKind]func(context.Context, *cluster.Client, *object.Object) error{
	object.PersistentVolumeClaim:         releaseVolume,
	snapshots.GroupKind():                releaseSnapshotContent,
	GroupAPIs[0].Snapshots().GroupKind(): releaseGroup,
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

// releaseVolume touches only a volume that was provisioned for this very claim.
func releaseVolume(ctx context.Context, client *cluster.Client, claim *object.Object) error {
	name := claim.Get("spec.volumeName").String()
	if name == "" || !strings.Contains(name, string(claim.UID)) {
		return nil
	}
	pv, err := cluster.Volumes.Get(ctx, client, "", name)
	if err != nil || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete ||
		pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return optional(err)
	}
	_, err = cluster.Volumes.Merge(ctx, client, "", name, specPatch{map[string]string{"persistentVolumeReclaimPolicy": "Delete"}})
	return err
}

// releaseSnapshotContent touches only content that was cut for this very snapshot.
func releaseSnapshotContent(ctx context.Context, client *cluster.Client, snapshot *object.Object) error {
	name := snapshot.Get("status.boundVolumeSnapshotContentName").String()
	if name == "" || !snapshot.Get("spec.source.persistentVolumeClaimName").Exists() {
		return nil
	}
	content, err := SnapshotContents.Get(ctx, client, "", name)
	if err != nil || content.Spec.DeletionPolicy == "Delete" || content.Spec.Snapshot.UID != snapshot.UID {
		return optional(err)
	}
	_, err = SnapshotContents.Merge(ctx, client, "", name, specPatch{map[string]string{"deletionPolicy": "Delete"}})
	return err
}

// optional overlooks what is gone, and what a user with narrow rights cannot read.
func optional(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

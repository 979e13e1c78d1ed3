package pods

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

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

// errForeignVolume keeps a temporary claim, whose deletion could delete someone's data.
var errForeignVolume = errors.New("it has taken a volume that was not made for it")

// releaseVolume touches only a volume that was provisioned for this very claim.
func releaseVolume(ctx context.Context, client *cluster.Client, claim *object.Object) error {
	name, provisioned := claim.Get("spec.volumeName").String(), claim.Annotation(storagehelpers.AnnStorageProvisioner) != ""
	if name == "" && provisioned {
		var err error
		if name, err = awaitRetained(ctx, client, claim); err != nil {
			return err
		}
	}
	switch {
	case name != "" && !provisioned && !strings.Contains(name, string(claim.UID)):
		return fmt.Errorf("%w; set the reclaim policy of volume %s to Retain, and delete the claim", errForeignVolume, name)
	case !strings.Contains(name, string(claim.UID)):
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

// awaitRetained returns the volume that is being made for a claim, if its class
// would retain it. Once the claim is gone, nothing would lead to that volume.
func awaitRetained(ctx context.Context, client *cluster.Client, claim *object.Object) (volume string, _ error) {
	class, err := cluster.StorageClasses.List(ctx, client, cluster.ListOptions{
		FieldSelector: "metadata.name=" + claim.Get("spec.storageClassName").String(),
	})
	if err != nil || len(class) == 0 || ptr.Deref(class[0].ReclaimPolicy, "") != corev1.PersistentVolumeReclaimRetain {
		return "", optional(err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, CleanUpTimeout/2, errors.New("its volume is still being made"))
	defer cancel()
	err = cluster.Poll(ctx, func() (bool, error) {
		now, err := cluster.Claims.Get(ctx, client, claim.Key.Namespace, claim.Key.Name)
		if err == nil {
			volume = now.Spec.VolumeName
		}
		return volume != "", err
	})
	return volume, optional(err)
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

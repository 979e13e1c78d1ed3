package pods

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// errClaimKept stops a deletion that could delete someone's data, or leave a volume to which nothing leads.
var errClaimKept = errors.New("the claim is kept")

// longestProvisioning is the age at which a claim's volume is no longer expected.
const longestProvisioning = 24 * time.Hour

// releaseVolume touches only a volume that was provisioned for this very claim.
func releaseVolume(ctx context.Context, client *cluster.Client, o *object.Object) error {
	claim := new(corev1.PersistentVolumeClaim)
	if err := o.Decode(claim); err != nil {
		return err
	}
	return keepClaim(claim, setToDelete(ctx, client, claim), time.Now())
}

// keepClaim adds errClaimKept to a failure to release, unless a later run could do no better.
func keepClaim(claim *corev1.PersistentVolumeClaim, err error, now time.Time) error {
	switch {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case errors.Is(err, errForeignVolume):
		return fmt.Errorf("%w: %w; set that volume's reclaim policy to Retain, and delete the claim", errClaimKept, err)
	case apierrors.IsForbidden(err), claim.Spec.VolumeName == "" && now.Sub(claim.CreationTimestamp.Time) > longestProvisioning:
		return err
	}
	return fmt.Errorf("%w: %w", errClaimKept, err)
}

func setToDelete(ctx context.Context, client *cluster.Client, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName == "" && isProvisioning(claim) {
		if err := awaitRetained(ctx, client, claim); err != nil {
			return err
		}
	}
	if claim.Spec.VolumeName == "" {
		return nil
	}
	pv, err := ownVolume(ctx, client, claim)
	if pv == nil || pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return err
	}
	_, err = cluster.Volumes.Merge(ctx, client, "", pv.Name, specPatch{map[string]string{"persistentVolumeReclaimPolicy": "Delete"}})
	return err
}

// awaitRetained gives claim the name of the volume that is being made for it, if its
// class would retain that. Once the claim is gone, nothing would lead to the volume.
func awaitRetained(ctx context.Context, client *cluster.Client, claim *corev1.PersistentVolumeClaim) error {
	class, err := cluster.StorageClasses.List(ctx, client, cluster.ListOptions{
		FieldSelector: "metadata.name=" + storagehelpers.GetPersistentVolumeClaimClass(claim),
	})
	if err != nil || len(class) == 0 || ptr.Deref(class[0].ReclaimPolicy, "") != corev1.PersistentVolumeReclaimRetain {
		return optional(err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, CleanUpTimeout/2, errors.New("its volume is still being made, and would be retained"))
	defer cancel()
	return cluster.Poll(ctx, func() (bool, error) {
		now, err := cluster.Claims.Get(ctx, client, claim.Namespace, claim.Name)
		if err == nil {
			claim.Spec.VolumeName = now.Spec.VolumeName
		}
		return claim.Spec.VolumeName != "", err
	})
}

package swap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/usage"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// A binder moves two volumes between claims. Each of its steps can be repeated.
type binder struct {
	*side.Cluster
	namespace string
	volumes   []string
}

// SetReclaimPolicy changes what becomes of a volume once its claim is deleted.
func SetReclaimPolicy(ctx context.Context, client *cluster.Client, volume string, policy corev1.PersistentVolumeReclaimPolicy) error {
	return patchVolume(ctx, client, volume, map[string]any{"persistentVolumeReclaimPolicy": policy})
}

// patchVolume names the version that it has read, so that a runner which takes over can make the patch fail.
func patchVolume(ctx context.Context, client *cluster.Client, name string, spec map[string]any) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		volume, err := cluster.Volumes.Get(ctx, client, "", name)
		if err == nil {
			meta := metav1.ObjectMeta{ResourceVersion: volume.ResourceVersion}
			_, err = cluster.Volumes.Merge(ctx, client, "", name, map[string]any{"metadata": meta, "spec": spec})
		}
		return err
	})
}

func (b binder) retain(ctx context.Context) error {
	for _, name := range b.volumes {
		if err := SetReclaimPolicy(ctx, b.Client, name, corev1.PersistentVolumeReclaimRetain); err != nil {
			return err
		}
	}
	return nil
}

// release deletes a claim of one of the two volumes, unless that is the one to keep.
func (b binder) release(ctx context.Context, name, keep string) error {
	claim, err := b.Get(ctx, cluster.Claims.Resource, b.namespace, name)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	switch volume := claim.Get("spec.volumeName").Str; {
	case volume == "": // A sync has made it while the name was free, and it holds nothing.
	case !slices.Contains(b.volumes, volume):
		return fmt.Errorf("claim %s is not one that this migration knows: move it out of the way", name)
	case volume == keep && !claim.Terminating:
		return nil
	}
	// A pod that has ended still holds its claims.
	pods, err := b.Pods(ctx, b.namespace)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !pod.Uses(name) {
			continue
		}
		if !usage.HasEnded(pod.Pod) {
			return fmt.Errorf("pod %s uses claim %s: stop it", pod.Name, name)
		}
		if err := cluster.Pods.Delete(ctx, b.Client, b.namespace, pod.Name, cluster.DeleteOptions{UID: pod.UID}); err != nil {
			return err
		}
	}
	return b.Remove(ctx, cluster.Claims.Resource, claim)
}

// bind gives a volume its policy back only once its claim is bound: a released
// volume under the Delete policy would be destroyed.
func (b binder) bind(ctx context.Context, meta metav1.ObjectMeta, volume record.BoundVolume) error {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: volume.Spec}
	claim.Spec.DataSource, claim.Spec.DataSourceRef = nil, nil
	have, err := cluster.Claims.Get(ctx, b.Client, b.namespace, meta.Name)
	if apierrors.IsNotFound(err) {
		reserve := map[string]any{"namespace": b.namespace, "name": meta.Name, "uid": nil, "resourceVersion": nil}
		if err = patchVolume(ctx, b.Client, volume.Spec.VolumeName, map[string]any{"claimRef": reserve}); err == nil {
			have, err = cluster.Claims.Create(ctx, b.Client, b.namespace, claim, cluster.WriteOptions{})
		}
	}
	if err != nil {
		return err
	}
	if have.Spec.VolumeName != volume.Spec.VolumeName {
		return fmt.Errorf("claim %s is not one that this migration knows: move it out of the way", meta.Name)
	}
	waiting, cancel := context.WithTimeoutCause(ctx, 3*time.Minute, errors.New("claim "+meta.Name+" was not bound: see its events"))
	defer cancel()
	err = cluster.Poll(waiting, func() (bool, error) {
		now, err := cluster.Claims.Get(ctx, b.Client, b.namespace, meta.Name)
		return err == nil && now.Status.Phase == corev1.ClaimBound, err
	})
	if err != nil {
		return err
	}
	return SetReclaimPolicy(ctx, b.Client, volume.Spec.VolumeName, volume.Policy)
}

// Package snapshot chooses the classes for a claim's CSI snapshot, cuts it, and makes a temporary claim of it.
package snapshot

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/pods"
)

const snapshotGroup = "snapshot.storage.k8s.io"

// The few fields of the snapshot API that davit uses.
type (
	snapshotClass struct {
		metav1.ObjectMeta `json:"metadata"`
		Driver            string `json:"driver"`
		DeletionPolicy    string `json:"deletionPolicy"`
	}
	volumeSnapshot struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Class  string `json:"volumeSnapshotClassName"`
			Source struct {
				Claim string `json:"persistentVolumeClaimName"`
			} `json:"source"`
		} `json:"spec"`
		Status struct {
			// CreationTime is set once the snapshot is cut, which may be long before it is ready.
			CreationTime *metav1.Time       `json:"creationTime"`
			ReadyToUse   bool               `json:"readyToUse"`
			RestoreSize  *resource.Quantity `json:"restoreSize"`
			Error        *struct {
				Message string `json:"message"`
			} `json:"error"`
		} `json:"status,omitzero"`
	}
)

var (
	snapshots       = cluster.Namespaced[volumeSnapshot](snapshotGroup, "v1", "VolumeSnapshot", "volumesnapshots")
	snapshotClasses = cluster.ClusterScoped[snapshotClass](snapshotGroup, "v1", "VolumeSnapshotClass", "volumesnapshotclasses")
)

// A Cutter makes snapshots and their claims, which its Runner removes.
type Cutter struct {
	Client *cluster.Client
	Runner *pods.Runner
	// Timeout bounds each wait for the snapshot controller.
	Timeout time.Duration
}

// Cut returns as soon as later writes cannot reach the snapshot.
func (c Cutter) Cut(ctx context.Context, claim *corev1.PersistentVolumeClaim, route Route) (*pods.Transient, error) {
	s := volumeSnapshot{
		TypeMeta:   metav1.TypeMeta{APIVersion: snapshots.APIVersion(), Kind: snapshots.Kind},
		ObjectMeta: c.Runner.Meta(claim.Namespace, "snapshot"),
	}
	s.Spec.Class, s.Spec.Source.Claim = route.Class, claim.Name
	t, err := c.Runner.Create(ctx, snapshots.Resource, &s.ObjectMeta, s)
	if err != nil {
		return nil, fmt.Errorf("create a VolumeSnapshot: %w", err)
	}
	if _, err := c.await(ctx, t, false); err != nil {
		t.Remove()
		return nil, err
	}
	return t, nil
}

func (c Cutter) await(ctx context.Context, t *pods.Transient, ready bool) (s *volumeSnapshot, err error) {
	began := time.Now()
	sound := began
	err = cluster.Poll(ctx, func() (bool, error) {
		if s, err = snapshots.Get(ctx, c.Client, t.Key.Namespace, t.Key.Name); err != nil {
			return false, err
		}
		switch status := s.Status; {
		case status.ReadyToUse || !ready && status.CreationTime != nil:
			return true, nil
		case status.Error == nil:
			sound = time.Now()
		case time.Since(sound) > pods.ControllerLag: // the snapshotter retries, and clears an error that passes
			return false, fmt.Errorf("%s failed: %s", t.Key.Short(), status.Error.Message)
		}
		if time.Since(began) > c.Timeout {
			return false, report.Errorf("%s was not ready within %s; check the snapshot controller, or raise %s",
				t.Key.Short(), c.Timeout, report.Setting("moverStartTimeout"))
		}
		return false, nil
	})
	return s, err
}

// Claim makes a temporary claim that holds the snapshot's data.
func (c Cutter) Claim(
	ctx context.Context, snapshot *pods.Transient, original *corev1.PersistentVolumeClaim, route Route,
) (*pods.Transient, error) {
	s, err := c.await(ctx, snapshot, true)
	if err != nil {
		return nil, err
	}
	size := original.Spec.Resources.Requests[corev1.ResourceStorage]
	if s.Status.RestoreSize != nil && s.Status.RestoreSize.Cmp(size) > 0 {
		size = *s.Status.RestoreSize
	}
	claim := corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: cluster.Claims.Kind},
		ObjectMeta: c.Runner.Meta(original.Namespace, "snapshot"),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: original.Spec.AccessModes, StorageClassName: &route.copyClass, VolumeMode: original.Spec.VolumeMode,
			Resources:  corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
			DataSource: &corev1.TypedLocalObjectReference{APIGroup: new(snapshotGroup), Kind: snapshots.Kind, Name: s.Name},
		},
	}
	t, err := c.Runner.Create(ctx, cluster.Claims.Resource, &claim.ObjectMeta, claim)
	if err != nil {
		return nil, fmt.Errorf("create a claim from %s: %w", snapshot.Key.Short(), err)
	}
	return t, nil
}

// Package snapshot chooses the classes for a claim's CSI snapshot, cuts it alone or in a group, and makes a temporary claim of it.
package snapshot

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

// The few fields of the snapshot API that davit uses.
type (
	// snapshotClass is also a VolumeGroupSnapshotClass.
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
		Status status `json:"status,omitzero"`
	}
)

var (
	snapshots       = cluster.Kind[volumeSnapshot]{Resource: snapshotapi.Snapshots}
	snapshotClasses = cluster.Kind[snapshotClass]{Resource: snapshotapi.Classes}
)

// A Cutter makes snapshots and their claims, which its Runner removes.
type Cutter struct {
	Client *cluster.Client
	Runner *pods.Runner
}

// Source is a claim to cut.
type Source struct {
	Claim *corev1.PersistentVolumeClaim
	Route Route
}

// A Snapshot is of one claim. It is cut, and may not be ready yet.
type Snapshot struct {
	Source
	// made is its VolumeSnapshot, or with inGroup its VolumeGroupSnapshot.
	made    *pods.Transient
	inGroup bool
	// errorAtCut is what was left of the tries that failed before it was cut.
	errorAtCut string
	// ready is its own VolumeSnapshot, once AwaitReady has succeeded.
	ready *volumeSnapshot
}

// Remove deletes it in the background, with the rest of its group.
func (s *Snapshot) Remove() { s.made.Remove() }

// Cut returns as soon as later writes cannot reach the snapshot.
func (c Cutter) Cut(ctx context.Context, source Source) (_ *Snapshot, err error) {
	request := volumeSnapshot{
		TypeMeta:   metav1.TypeMeta{APIVersion: snapshots.APIVersion(), Kind: snapshots.Kind},
		ObjectMeta: c.Runner.Meta(source.Claim.Namespace, "snapshot"),
	}
	request.Spec.Class, request.Spec.Source.Claim = source.Route.Class, source.Claim.Name
	s := &Snapshot{Source: source}
	if s.made, err = c.Runner.Create(ctx, snapshots.Resource, &request.ObjectMeta, request); err != nil {
		return nil, fmt.Errorf("create a VolumeSnapshot: %w", err)
	}
	return s, c.awaitCut(ctx, s, "the snapshot of claim "+source.Claim.Namespace+"/"+source.Claim.Name)
}

// Claim makes a temporary claim from a snapshot that is ready.
// If that is bound at once, and node is not empty, its volume is made for that node.
func (c Cutter) Claim(ctx context.Context, s *Snapshot, node string) (*pods.Transient, error) {
	c.Runner.Release(ctx, s.made)
	original := s.Claim.Spec
	claim := corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: cluster.Claims.Kind},
		ObjectMeta: c.Runner.Meta(s.Claim.Namespace, "snapshot"),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: original.AccessModes, StorageClassName: &s.Route.copyClass, VolumeMode: original.VolumeMode,
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: sizeOfCopy(s.Claim, s.ready.Status.RestoreSize)},
			},
			DataSource: &corev1.TypedLocalObjectReference{APIGroup: new(snapshotapi.Group), Kind: snapshots.Kind, Name: s.ready.Name},
		},
	}
	if s.Route.BindsAtOnce && node != "" {
		claim.Annotations[storagehelpers.AnnSelectedNode] = node
	}
	t, err := c.Runner.Create(ctx, cluster.Claims.Resource, &claim.ObjectMeta, claim)
	if err != nil {
		return nil, fmt.Errorf("create a claim from %s: %w", s.made.Key.Short(), err)
	}
	return t, nil
}

// sizeOfCopy allows for a volume that is larger than its claim asked for. Not every driver gives a snapshot's size.
func sizeOfCopy(claim *corev1.PersistentVolumeClaim, restoreSize resource.Quantity) resource.Quantity {
	if restoreSize.IsZero() {
		restoreSize = claim.Status.Capacity[corev1.ResourceStorage]
	}
	if request := claim.Spec.Resources.Requests[corev1.ResourceStorage]; request.Cmp(restoreSize) > 0 {
		return request
	}
	return restoreSize
}

// Package swap changes a claim's storage class within its namespace. The claim
// keeps its name and gets the new volume, so no workload or template has to
// change, and the old volume is kept under another claim.
package swap

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	storage "k8s.io/component-helpers/storage/volume"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// NewName is the name of the claim that has the new volume while the app runs on the old one.
func NewName(claim, migration string) string { return asideName(claim, "-for-"+migration) }

// OldName is the name of the claim that keeps the old volume.
func OldName(claim, migration string) string { return asideName(claim, "-before-"+migration) }

func asideName(claim, suffix string) string {
	return strings.TrimRight(claim[:min(len(claim), validation.DNS1123SubdomainMaxLength-len(suffix))], ".-") + suffix
}

// Plan reads all that it takes to give the app's claim the volume of target, and to take that back.
func Plan(ctx context.Context, client *cluster.Client, claim *object.Object, target object.Key) (*record.Swap, error) {
	var s record.Swap
	for key, bound := range map[object.Key]*record.BoundVolume{claim.Key: &s.Old, target: &s.New} {
		live, err := cluster.Claims.Get(ctx, client, key.Namespace, key.Name)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", key.Short(), err)
		}
		pv, err := cluster.Volumes.Get(ctx, client, "", live.Spec.VolumeName)
		if err != nil {
			return nil, fmt.Errorf("read the volume of %s: %w", key.Short(), err)
		}
		*bound = record.BoundVolume{Spec: live.Spec, Policy: pv.Spec.PersistentVolumeReclaimPolicy}
	}
	clean, err := rewrite.Clean(claim)
	if err != nil {
		return nil, err
	}
	var original, cleaned corev1.PersistentVolumeClaim
	if err := errors.Join(claim.Decode(&original), clean.Decode(&cleaned)); err != nil {
		return nil, err
	}
	s.Meta = metav1.ObjectMeta{
		Name: cleaned.Name, Labels: cleaned.Labels, Annotations: cleaned.Annotations, OwnerReferences: original.OwnerReferences,
	}
	s.Old.Spec.StorageClassName = new(storage.GetPersistentVolumeClaimClass(&original))
	delete(s.Meta.Annotations, corev1.BetaStorageClassAnnotation)
	return &s, nil
}

// Forward gives each claim its new volume. It goes on from wherever an earlier run left off.
func Forward(ctx context.Context, at *side.Cluster, migration string, r *record.Record) error {
	return arrange(ctx, at, migration, r, func(v *record.Volume) layout {
		return layout{inUse: v.Swap.New, aside: v.Swap.Old, asideAs: OldName(v.Claim.Name, migration), unwanted: v.Target.Name}
	})
}

// Back gives each claim its old volume again.
func Back(ctx context.Context, at *side.Cluster, migration string, r *record.Record) error {
	return arrange(ctx, at, migration, r, func(v *record.Volume) layout {
		return layout{inUse: v.Swap.Old, aside: v.Swap.New, asideAs: v.Target.Name, unwanted: OldName(v.Claim.Name, migration)}
	})
}

// A layout says which volume the app's claim gets, which claim keeps the other, and which claim goes.
type layout struct {
	inUse, aside      record.BoundVolume
	asideAs, unwanted string
}

func arrange(ctx context.Context, at *side.Cluster, migration string, r *record.Record, layoutOf func(*record.Volume) layout) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, v := range r.Volumes.Swapped() {
		to := layoutOf(v)
		b := binder{at, v.Claim.Namespace, []string{v.Swap.Old.Spec.VolumeName, v.Swap.New.Spec.VolumeName}}
		aside := metav1.ObjectMeta{
			Name:        to.asideAs,
			Labels:      map[string]string{record.AsideLabel: migration},
			Annotations: map[string]string{record.IDAnnotation: r.ID},
		}
		group.Go(func() error {
			for _, step := range []func() error{
				func() error { return b.retain(ctx) },
				func() error { return b.release(ctx, to.unwanted, "") },
				func() error { return b.release(ctx, v.Claim.Name, to.inUse.Spec.VolumeName) },
				func() error { return b.bind(ctx, v.Swap.Meta, to.inUse) },
				func() error { return b.bind(ctx, aside, to.aside) },
			} {
				if err := step(); err != nil {
					return fmt.Errorf("change the volume of %s: %w; volumes %s and %s are kept", v.Claim.Short(), err, b.volumes[0], b.volumes[1])
				}
			}
			return nil
		})
	}
	return group.Wait()
}

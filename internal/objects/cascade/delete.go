package cascade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/plan"
)

// Delete carries out a step by the method OneByOne. Orphan deletes the step's own object, and waits until it is gone.
// Timeout bounds each wait for a dependent.
func Delete(
	ctx context.Context, client *cluster.Client, catalog *object.Catalog, s *plan.Step, timeout time.Duration, orphan func() error,
) error {
	return deleter{client, catalog, timeout, s.Dependents}.deleteOwner(ctx, s.Live, orphan)
}

type deleter struct {
	client  *cluster.Client
	catalog *object.Catalog
	timeout time.Duration
	// known are the dependents that the plan has seen, and the undo backup holds.
	known []*object.Object
}

func (d deleter) deleteOwner(ctx context.Context, owner *object.Object, orphan func() error) error {
	dependents, err := d.dependentsOf(ctx, owner)
	if err == nil {
		err = orphan()
	}
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(d.client.Concurrency())
	for _, o := range dependents {
		group.Go(func() error {
			err := d.deleteOrphan(ctx, o)
			if err == nil || apierrors.IsForbidden(err) && isRecord(o) {
				return nil
			}
			return fmt.Errorf("its dependent %s stays: %w", o.Key.Short(), err)
		})
	}
	return group.Wait()
}

// dependentsOf returns an object's direct dependents, with those that its controller has made since the plan.
func (d deleter) dependentsOf(ctx context.Context, owner *object.Object) ([]*object.Object, error) {
	candidates := slices.Clone(d.known)
	if resource, served := d.catalog.Lookup(controllers[owner.Key.GroupKind()].runs); served {
		latest, err := d.client.ListAll(ctx, resource, cluster.ListOptions{Namespace: owner.Key.Namespace, MetadataOnly: true})
		if err != nil {
			return nil, fmt.Errorf("list its %s: %w", resource.Name(), err)
		}
		candidates = append(candidates, slices.DeleteFunc(latest, func(o *object.Object) bool { return !isTransient(o) })...)
	}
	candidates = slices.DeleteFunc(candidates, func(o *object.Object) bool { return !owns(owner, o) })
	slices.SortFunc(candidates, func(a, b *object.Object) int { return a.Key.Compare(b.Key) })
	return slices.CompactFunc(candidates, func(a, b *object.Object) bool { return a.UID == b.UID }), nil
}

// deleteOrphan does what the collector would: it deletes a dependent, unless that has another owner.
func (d deleter) deleteOrphan(ctx context.Context, o *object.Object) error {
	resource, _ := d.catalog.Lookup(o.Key.GroupKind())
	live, err := d.client.Get(ctx, resource, o.Key.Namespace, o.Key.Name)
	switch {
	case apierrors.IsNotFound(err) && o.Key.Is(object.Pod) && !isTransient(o):
		return d.deleteOwner(ctx, o, func() error { return nil }) // See OrphanAhead.
	case apierrors.IsNotFound(err), err == nil && (live.UID != o.UID || live.Terminating || len(live.Owners) > 0):
		return nil
	case err != nil:
		return err
	case isTransient(o) || isRecord(o):
		return d.client.Delete(ctx, resource, o.Key.Namespace, o.Key.Name, cluster.DeleteOptions{UID: o.UID})
	}
	ownsSome := slices.ContainsFunc(d.known, func(other *object.Object) bool { return owns(o, other) })
	return d.deleteOwner(ctx, o, func() error {
		options := cluster.DeleteOptions{UID: o.UID, Propagation: metav1.DeletePropagationOrphan}
		// A claim goes only after its pods, which may be next in line, so nothing is waited for without need.
		if err := d.client.Delete(ctx, resource, o.Key.Namespace, o.Key.Name, options); err != nil || !ownsSome {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, d.timeout)
		defer cancel()
		return d.client.WaitGone(ctx, resource, o.Key.Namespace, o.Key.Name, o.UID)
	})
}

package migrate

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// A write that has passed the lease check can still arrive late: its process may
// be suspended, or the network may hold it. So each write that stops or starts
// the app names a resource version, and whoever takes over outdates those versions
// before it acts. A create can name none, so what it makes does not run yet; operated.go
// is for the kinds that have no such form.

const (
	takenOverAnnotation = object.Prefix + "taken-over"
	startGate           = object.Prefix + "migration"
)

// outdate changes the version of each object that still exists, and nothing else of it.
func outdate(ctx context.Context, at *side.Cluster, keys []object.Key) error {
	return eachKey(ctx, at, keys, func(ctx context.Context, key object.Key) error {
		r, served := at.Catalog.Lookup(key.GroupKind())
		if !served {
			return nil
		}
		for _, value := range []string{`"true"`, "null"} {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, takenOverAnnotation, value)
			_, err := at.Patch(ctx, r, key.Namespace, key.Name, types.MergePatchType, patch, cluster.WriteOptions{})
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("take %s over from the last command: %w", key.Short(), err)
			}
		}
		return nil
	})
}

// handedOver returns the volumes and managed resources that a cutover within one cluster gives to other claims.
func handedOver(r *record.Record) (keys []object.Key) {
	for _, v := range r.Volumes.Swapped() {
		keys = append(keys, cluster.Volumes.Key("", v.Swap.Old.Spec.VolumeName), cluster.Volumes.Key("", v.Swap.New.Spec.VolumeName))
	}
	for _, h := range r.Handovers {
		keys = append(keys, cluster.ManagedResources.Key("", h.Resource))
	}
	return keys
}

// createStopped has a plan create each workload in its stopped form, and start it right afterwards.
func createStopped(ctx context.Context, at *side.Cluster, holder string, p *plan.Plan) (err error) {
	for _, s := range p.Steps {
		if s.Action != report.Create || s.Desired == nil || s.Err != nil {
			continue
		}
		// A kind that comes with the app has no operator there yet but the app's own, which a rollback stops.
		_, served := at.Catalog.Lookup(s.Key.GroupKind())
		switch first := cmp.Or(s.Desired.Prelude, s.Desired.Object); {
		case s.Key.Is(object.Pod):
			s.Desired.Stopped, err = gated(first)
		case served && quiesce.Stoppable(s.Resource):
			s.Desired.Stopped, err = quiesce.StoppedForm(ctx, at.Client, at.Catalog, holder, first)
		}
		if err != nil {
			return fmt.Errorf("%s cannot be created stopped: %w", s.Key.Short(), err)
		}
	}
	return nil
}

// gated returns a pod that the scheduler leaves alone. No pod that is restored names its node.
func gated(pod *object.Object) (*object.Object, error) {
	return pod.Edit(func(u *unstructured.Unstructured) error {
		spec := object.Map(u.Object, "spec")
		gates, _ := spec["schedulingGates"].([]any)
		spec["schedulingGates"] = append(gates, map[string]any{"name": startGate})
		return nil
	})
}

// tryStopped finds out before the downtime whether a policy forbids a stopped form, and returns the rights that starting takes.
func tryStopped(ctx context.Context, at *side.Cluster, p *plan.Plan) (rights []plan.Right, _ error) {
	var keys []object.Key
	for _, s := range p.Steps {
		if s.Desired == nil || s.Desired.Stopped == nil {
			continue
		}
		rights = append(rights, plan.Right{Verb: "patch", Group: s.Resource.Group, Resource: s.Resource.Plural, Namespace: s.Key.Namespace})
		if !s.Key.Is(object.Pod) { // Its account may be yet to come.
			keys = append(keys, s.Key)
		}
	}
	return rights, eachKey(ctx, at, keys, func(ctx context.Context, key object.Key) error {
		s := p.Step(key)
		_, err := at.Create(ctx, s.Resource, key.Namespace, s.Desired.Stopped.Raw, cluster.WriteOptions{DryRun: true})
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
			return fmt.Errorf("%s would not take %s stopped, as a cutover creates it and a rollback leaves it: %w", at.Name(),
				key.Short(), err)
		}
		return nil
	})
}

package quiesce

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// Stopped is a workload that a job has left stopped.
type Stopped struct {
	*object.Object
	// Claims are those that it was stopped for. A controller has none.
	Claims []object.Key
}

// FindStopped returns what one holder has left stopped in a namespace, or in
// the whole cluster for "", and the plan that resumes it.
func FindStopped(ctx context.Context, client *cluster.Client, catalog *object.Catalog, holder, namespace string) (*Plan, []Stopped, error) {
	p, err := Find(ctx, client, catalog, Request{Holder: holder, Pausing: &Pausing{}})
	if err != nil {
		return nil, nil, err
	}
	var stopped []Stopped
	for _, resource := range catalog.Resources() {
		if !Stoppable(resource) || namespace != "" && !resource.Namespaced {
			continue
		}
		all, err := client.ListAll(ctx, resource, cluster.ListOptions{Namespace: namespace})
		if (apierrors.IsForbidden(err) || apierrors.IsNotFound(err)) && !cluster.IsBuiltInGroup(resource.Group) {
			continue // What its holder could not see, it has not stopped.
		} else if err != nil {
			return nil, nil, fmt.Errorf("look for stopped workloads: %w", err)
		}
		for _, o := range all {
			if r, err := readRecord(o); err == nil && p.holds(r) {
				stopped = append(stopped, Stopped{o, ClaimsOf(o)})
				p.insert(Workload{Key: o.Key, Reason: "was stopped by an earlier run", Seen: o, controller: len(r.Claims) == 0})
			} else if h, held, err := p.heldFor(ctx, o); err != nil {
				return nil, nil, err
			} else if held {
				stopped = append(stopped, Stopped{o, h.claims()})
				p.insert(Workload{Key: o.Key, Reason: pausedEarlier, Seen: o})
			}
		}
	}
	return p, stopped, p.planPauses(ctx)
}

package sync

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// An applier takes requests from plan to report, with the manifests that the source has at the time.
type applier struct {
	request  *v1alpha1.SyncSpec
	source   *source
	app      *change.Inventory
	planner  change.Planner
	executor *change.Executor
	account  *change.Account
}

func (a applier) plan(ctx context.Context, req change.Request) (*change.Change, error) {
	return a.planner.Plan(ctx, a.source.set, req)
}

// checkOwnership lets a deletion adopt what its hooks meet, since there is no later sync that could.
func (a applier) checkOwnership(ctx context.Context, c *change.Change) error {
	return a.app.CheckOwnership(ctx, c, a.request.Adopt || a.request.Action == v1alpha1.SyncDelete)
}

// check refuses a change that would write others' objects, or into a namespace that is missing.
func (a applier) check(ctx context.Context, c *change.Change) error {
	if err := a.checkOwnership(ctx, c); err != nil {
		return err
	}
	needed := map[object.Key]bool{}
	for _, s := range c.Steps {
		if namespace := s.Key.Namespace; s.Action == report.Create && namespace != "" && namespace != a.app.Store.Namespace() {
			needed[object.NamespaceKey(namespace)] = true
		}
	}
	var missing []object.Key
	undeclared := slices.DeleteFunc(slices.Collect(maps.Keys(needed)), a.source.set.Declares)
	for key, found := range a.planner.Client.GetMetadataByKeys(ctx, a.source.set.Served, undeclared) {
		if found == (cluster.Found{}) {
			missing = append(missing, key)
		}
	}
	switch {
	case len(missing) == 0:
		return nil
	case a.source.spec.Namespace == "":
		return report.Refusef("the cluster has no %s; create it, or add it to the manifests", declared.Names(missing, 5))
	}
	return report.Refusef("the cluster has no %s; check the name, or give %s", declared.Names(missing, 5), report.Setting("createNamespace"))
}

func (a applier) carryOut(ctx context.Context, c *change.Change) error {
	err := a.executor.CarryOut(ctx, a.source.set, a.source.spec.Namespace, c)
	a.source.noteWrites(c)
	a.account.Add(c)
	return err
}

// attempt plans a request and carries it out. The change is nil if it was never begun.
func (a applier) attempt(ctx context.Context, req change.Request) (*change.Change, error) {
	c, err := a.plan(ctx, req)
	if err == nil {
		err = a.checkOwnership(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	return c, a.carryOut(ctx, c)
}

// bringAbout is attempt, but fails unless all of the request succeeds.
func (a applier) bringAbout(ctx context.Context, req change.Request) (*change.Change, error) {
	if len(req.Manifests)+len(req.Leaving) == 0 {
		return nil, nil
	}
	c, err := a.attempt(ctx, req)
	if err != nil {
		return c, err
	}
	if i := slices.IndexFunc(c.Steps, func(s *plan.Step) bool { return s.Err != nil }); i >= 0 {
		return c, fmt.Errorf("could not %s %s", c.Steps[i].Action, c.Steps[i].Key.Short())
	}
	return c, nil
}

// refresh forgets what was known of the cluster before a wait or a long stage.
func (a applier) refresh(ctx context.Context) error {
	served, err := a.planner.Client.Discover(ctx)
	if err == nil {
		a.source.cluster.Served, a.source.set = served, a.source.set.In(served)
		a.app.ForgetOthers()
	}
	return err
}

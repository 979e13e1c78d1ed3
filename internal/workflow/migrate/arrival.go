package migrate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/restore"
)

// An arrival is the restore of an app's objects at the destination. A change of class has none.
type arrival struct {
	restore *restore.Restore
	// account has the restore's items and findings, until the step's report takes them.
	account *report.Report
	applied bool
}

// planArrival has the destination check every write if validate is set. With an error it returns the plan too, if there is one.
func planArrival(ctx context.Context, r *run, a *app, validate bool) (_ *arrival, err error) {
	if a.inPlace {
		return nil, nil
	}
	source := restore.Source{
		Objects: a.objects, Cluster: r.Source.Identity, Catalog: r.Source.Catalog,
		Relations: a.selected.Table(), Platforms: a.selected.Rules.Platforms, Namespaces: a.selected.Namespaces,
	}
	// What an earlier cutover made is out of date once the source has run again.
	ours := map[object.Key]bool{}
	for _, key := range r.store.Record().Created {
		ours[key] = true
	}
	options := restore.Options{
		Mappings: r.mappings(), Policy: r.spec.Policy, Update: ours, Move: true, DryRun: validate, Timeout: timeoutOf(r.request),
	}
	planned := &arrival{account: report.New("", "")}
	planned.account.Allow(r.spec.Allow...)
	if planned.restore, err = restore.Prepare(ctx, r.Destination.Client, source, options, planned.account); err == nil {
		err = createStopped(ctx, r.Destination, destinationHolder(r.name), planned.restore.Plan)
	}
	return planned, r.Destination.Wrap(err)
}

// writeDown puts the restore's steps into the account, once.
func (a *arrival) writeDown() {
	if a.restore != nil && len(a.account.Items) == 0 {
		a.restore.Account()
	}
}

// check fails if the destination would turn an object down, which would otherwise be found after the app had stopped.
func (a *arrival) check(destination string) (report.Findings, error) {
	a.writeDown()
	if problems := a.account.Findings.Of(report.Gap).With(report.ObjectFailed); len(problems) > 0 {
		a.account.Findings = nil // The refusal says it.
		return nil, fmt.Errorf("%s would not take everything: %s", destination, report.Some(problems.Lines(), 5))
	}
	return a.account.Findings, nil
}

func (a *arrival) describe(r *report.Report, asPlan bool) {
	if a.writeDown(); a.applied || asPlan {
		r.Add(a.account.Items...)
	}
	r.Record(a.account.Findings...)
}

// creations are the objects that a rollback must know of.
func (a *arrival) creations() (keys []object.Key) {
	if a == nil {
		return nil
	}
	for _, step := range a.restore.Plan.Steps {
		// An update can start a workload too. A pod would be deleted by a rollback.
		if step.Action == report.Create || step.Action == report.Update && step.Workload && !step.Key.Is(object.Pod) {
			keys = append(keys, step.Key)
		}
	}
	return keys
}

// apply writes the objects. It returns the first step that failed, if any, and whether one may have started the app.
func (a *arrival) apply(ctx context.Context) (failed *plan.Step, mayRun bool, err error) {
	a.applied = true
	err = a.restore.Apply(ctx)
	steps := a.restore.Plan.Steps
	if i := slices.IndexFunc(steps, func(s *plan.Step) bool { return s.Err != nil }); i >= 0 {
		failed = steps[i]
	}
	return failed, slices.ContainsFunc(steps, mayHaveStarted), err
}

// mayHaveStarted counts a custom resource, since its operator may run pods for
// it, and a request that got no answer, since it may yet be carried out.
func mayHaveStarted(s *plan.Step) bool {
	_, unanswered := errors.AsType[*url.Error](s.Err)
	written := s.Err == nil || unanswered || apierrors.IsTimeout(s.Err) || s.Action == report.Create && s.UID != ""
	return (s.Workload || isCustom(s.Key)) && s.Writes() && written
}

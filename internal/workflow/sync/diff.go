package sync

import (
	"context"
	"slices"

	"davit.dev/davit/internal/input/render"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
)

// Difference is what a sync would change.
type Difference struct {
	*report.Report
	Changes []Change `json:"changes"`
}

// Change is the difference in one object.
type Change struct {
	Key    object.Key    `json:"key"`
	Action report.Action `json:"action"`
	// Diff is a unified diff of YAML, with a Secret's values masked.
	Diff string `json:"diff"`
}

// diff compares an app's manifests with the cluster, and changes nothing.
func diff(ctx context.Context, s session) (*Difference, error) {
	d := &Difference{Report: s.report.Report, Changes: []Change{}}
	main, hooks, err := planDiff(ctx, s)
	if err != nil {
		return d, err
	}
	for _, step := range slices.Concat(main.Steps, hooks.Steps) {
		if err := d.add(step, s.source.chart, s.app.Entries[step.Key].Sensitive); err != nil {
			return d, err
		}
	}
	for _, key := range main.LeftStopped(s.app.Holder()) {
		if !main.Step(key).Writes() {
			d.Changes = append(d.Changes, Change{Key: key, Action: report.Update, Diff: " # " + change.StartedAgain + "\n"})
		}
	}
	slices.SortFunc(d.Changes, func(a, b Change) int { return a.Key.Compare(b.Key) })
	s.changes.account.Add(main)
	s.changes.account.Add(hooks)
	return d, nil
}

// planDiff plans the manifests, and the hooks that are by themselves a reason to sync.
func planDiff(ctx context.Context, s session) (main, hooks *change.Change, err error) {
	if err := s.source.load(ctx); err != nil {
		return nil, nil, err
	}
	if err := s.source.decideUpgrade(ctx, false); err != nil {
		return nil, nil, err
	}
	set := s.source.set
	departed, variants := change.Undeclared(s.app.Entries, set.All())
	main, err = s.changes.plan(ctx, change.Request{
		Manifests: set.Manifests, Leaving: departed, Keep: !s.source.spec.Prune, AfterRollout: true,
	})
	if err != nil {
		return nil, nil, err
	}
	foreign, err := s.app.Foreign(ctx, main)
	if err != nil {
		return nil, nil, err
	}
	if len(foreign) > 0 {
		s.report.Record(report.AdoptionNeeded.Newf("%s already in the cluster, such as %s, must be taken over with 'davit sync --adopt'",
			report.Count(len(foreign), "object"), foreign[0].Key.Short()))
	}
	if len(variants) > 0 {
		s.report.Record(report.VariantsLeft.Newf("%s of a pipeline that is running, or was killed, will be deleted",
			report.Count(len(variants), "object")))
	}
	hooks, err = s.hooks.planPending(ctx)
	return main, hooks, err
}

// add shows a step, without what a chart has made of Secrets, this time or when it last wrote a sensitive object.
func (d *Difference) add(s *plan.Step, chart *render.Chart, sensitive bool) error {
	if s.Action == report.Update && s.Proposed != nil && len(s.Changes) == 0 {
		s.Action = report.Unchanged // Who manages a field is no difference in its value.
	}
	if !s.Writes() || s.Err != nil {
		return nil
	}
	before, after, err := s.Sides()
	if err == nil {
		before, after, err = chart.Conceal(before, after, sensitive)
	}
	if err != nil {
		return err
	}
	text, err := object.TextDiff("live", "manifest", before, after)
	d.Changes = append(d.Changes, Change{Key: s.Key, Action: s.Action, Diff: chart.Mask(text)})
	return err
}

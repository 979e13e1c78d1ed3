package sync

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// A release carries out an intent: hooks, manifests or stages, the wait, more hooks, and last the prune.
type release struct {
	intent  intent
	report  *report.Report
	changes applier
	hooks   *hookRunner
	rollout rollout
}

// execute reports whether the manifests have become the running revision.
func (r release) execute(ctx context.Context) (running bool, err error) {
	in := r.intent
	if len(in.sweep.Steps) > 0 {
		err = r.changes.carryOut(ctx, in.sweep)
	}
	if err == nil && in.isOneStep() {
		running, err = r.inOneStep(ctx)
	} else if err == nil {
		running, err = r.inStages(ctx)
	}
	failed := (err != nil || r.report.HasGaps()) && r.changes.executor.Begun() && ctx.Err() == nil
	if failed && len(in.main.Halted) == 0 && (len(in.points) > 0 || in.main.Writes()) {
		err = errors.Join(err, r.hooks.run(ctx, hook.Points{appspec.SyncFail}, nil))
	}
	return running, errors.Join(err, r.hooks.removeSpent(ctx, true))
}

func (r release) inOneStep(ctx context.Context) (running bool, err error) {
	main, owed := r.intent.main, &r.changes.app.Owed
	owed.Hooks = nil
	err = r.changes.carryOut(ctx, main)
	if running = err == nil && main.Applied(); running && !r.report.HasGaps() {
		owed.Rollout, err = r.rollout.check(ctx, main, r.rollout.request.Wait, owed.Rollout)
	}
	return running, err
}

func (r release) inStages(ctx context.Context) (running bool, err error) {
	main, owed := r.intent.main, &r.changes.app.Owed
	applied, err := r.apply(ctx)
	running = err == nil && applied != nil && applied.Applied()
	if running && !r.report.HasGaps() {
		post := r.intent.points.Among(hook.Post...)
		wait := r.rollout.request.Wait ||
			slices.ContainsFunc(r.hooks.at(post...), func(m *declared.Manifest) bool { return m.Hook.AwaitsReady })
		if owed.Rollout, err = r.rollout.check(ctx, main, wait, owed.Rollout); err == nil && !r.report.HasGaps() {
			err = r.hooks.run(ctx, post, nil)
		}
	}
	if running && err == nil && !r.report.HasGaps() && !main.PruneHeld {
		return true, change.Failure("prune", r.prune(ctx, applied))
	}
	for _, s := range main.Steps {
		if s.Desired == nil {
			r.report.Add(report.Item{Key: s.Key, Action: report.Hold, Reason: change.LeftManifests + ", but the sync did not succeed"})
		}
	}
	return running, err
}

// apply runs the hooks that come before and among the manifests, and
// applies those. The change is nil if a pipeline applies nothing.
func (r release) apply(ctx context.Context) (applied *change.Change, err error) {
	in, owed := r.intent, &r.changes.app.Owed
	if in.hooksChanged {
		owed.Hooks = slices.Clone(in.points) // Once the hook is applied, nothing else tells that they are due.
	}
	pre, among := in.points.Among(hook.Pre...), in.points.Among(appspec.Sync)
	if len(pre)+len(among) > 0 || in.pipeline != nil {
		if groundwork := in.main.Groundwork(); len(groundwork) > 0 {
			if _, err = r.changes.bringAbout(ctx, change.Request{Manifests: groundwork}); err == nil {
				err = r.changes.refresh(ctx)
			}
		}
		if err == nil {
			err = r.hooks.run(ctx, pre, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	owedBefore := owed.Hooks
	owed.Hooks = in.points.Among(appspec.Sync, appspec.PostInstall, appspec.PostUpgrade)
	if in.pipeline != nil {
		if applied, err = in.pipeline.run(ctx); applied == nil {
			owed.Hooks = owedBefore
		}
		if applied == nil || err != nil {
			return nil, err
		}
		return applied, r.hooks.run(ctx, among, nil)
	}
	if err := r.hooks.run(ctx, among, func(m *declared.Manifest) error { return r.applyUpTo(ctx, m.Order) }); err != nil {
		return nil, err
	}
	if err := r.changes.source.renewLookups(ctx); err != nil {
		return nil, err
	}
	return r.changes.attempt(ctx, change.Request{Manifests: r.changes.source.set.Manifests})
}

// applyUpTo prepares for a hook among the manifests: those of its wave are
// applied, and those of earlier waves are ready.
func (r release) applyUpTo(ctx context.Context, wave int) error {
	if err := r.changes.source.renewLookups(ctx); err != nil {
		return err
	}
	reached := r.changes.source.set.Manifests.Where(func(m *declared.Manifest) bool { return m.Order <= wave })
	if _, err := r.changes.bringAbout(ctx, change.Request{Manifests: reached}); err != nil {
		return err
	}
	earlier := reached.Where(func(m *declared.Manifest) bool { return m.Order < wave })
	ready, err := r.rollout.await(ctx, earlier.Keys(), change.Timeout(r.rollout.request))
	if err == nil && !ready {
		return errors.New("a hook waits for an earlier wave, which is not ready")
	}
	return err
}

// prune comes once all else has succeeded, so that a rollback never has to bring anything back.
func (r release) prune(ctx context.Context, applied *change.Change) error {
	set := r.changes.source.set
	departed, _ := change.Undeclared(r.changes.app.Entries, set.All())
	if len(departed) == 0 {
		return nil
	}
	verified := map[object.Key]*object.Object{}
	for _, s := range applied.Steps {
		verified[s.Key] = cmp.Or(s.Applied, s.Live)
	}
	if err := r.changes.refresh(ctx); err != nil {
		return err
	}
	c, err := r.changes.plan(ctx, change.Request{Manifests: set.Manifests, Verified: verified, Leaving: departed, Keep: !r.intent.prune})
	if err != nil {
		return err
	}
	// The manifests were there for the guards, and have been accounted for.
	c.Steps = slices.DeleteFunc(c.Steps, func(s *plan.Step) bool { return s.Desired != nil })
	c.Plan.Writes = nil
	return r.changes.carryOut(ctx, c)
}

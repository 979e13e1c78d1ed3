package sync

import (
	"context"

	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// syncApp applies an app's manifests and, if the app says so, prunes what left
// them. When there is nothing to do it writes nothing, not even a lock.
func syncApp(ctx context.Context, s session) error {
	if r := s.source.spec.Rollout; r != nil && r.Unsupported != nil && !s.request.Quick {
		return report.Refuse(r.Unsupported)
	}
	if err := s.source.load(ctx); err != nil {
		return err
	}
	watch := rollout{client: s.client, request: s.request, report: s.report.Report, source: s.source}
	var in intent
	err := s.whileLocked(ctx, func(ctx context.Context, locked bool) (_ action, err error) {
		if err := s.source.decideUpgrade(ctx, locked); err != nil {
			return nil, err
		}
		if in, err = planSync(ctx, s, watch); err != nil {
			return nil, err
		}
		switch {
		case s.report.DryRun:
			preview(ctx, s, in)
		case isIdle(ctx, s, watch, in):
			s.changes.account.Add(in.main)
		default:
			r := release{intent: in, report: s.report.Report, changes: s.changes, hooks: s.hooks, rollout: watch}
			return func(ctx context.Context) error {
				running, err := r.execute(ctx)
				return s.finish(ctx, running, err)
			}, nil
		}
		return nil, nil
	})
	if err == nil {
		s.hooks.account(ctx, in.hooks)
	}
	return err
}

func planSync(ctx context.Context, s session, watch rollout) (in intent, err error) {
	set, spec, app := s.source.set, s.source.spec, s.app.App
	departed, leftovers := change.Undeclared(app.Entries, set.All())
	if isEmpty(set, departed) {
		if err := s.consent.confirm(s.source.name() + " holds no objects"); err != nil {
			return in, err
		}
	}
	if err := s.consent.confirm(namespaceMove(app, spec.Namespace, set.Manifests.Keys())); err != nil {
		return in, err
	}
	if !s.request.Quick {
		if in.pipeline, err = planPipeline(ctx, s.changes, watch, s.report); err != nil {
			return in, err
		}
	}
	if in.prune = spec.Prune; in.pipeline != nil {
		in.prune = spec.Rollout.Prune
	}
	in.main, err = s.changes.plan(ctx, change.Request{
		Manifests: set.Manifests, Leaving: departed, Keep: !in.prune, AfterRollout: watch.request.Wait,
	})
	if err == nil && app.Owed.Rollout {
		err = watch.holdPrune(ctx, in.main)
	}
	if err != nil {
		return in, err
	}
	changed, err := s.hooks.changed(ctx)
	if err != nil {
		return in, err
	}
	in.hooksChanged = len(changed) > 0
	in.points = hook.Due(set.Hooks, app.Owed.Hooks, s.source.upgrade, in.hooksChanged || changesApp(in.main.Steps, app.Entries))
	in.prunesLast = in.prune && len(departed) > 0 && (watch.request.Wait || len(in.main.Halted) > 0)
	if !in.main.Writes() {
		in.pipeline = nil
	}
	in.sweep, err = s.changes.plan(ctx, change.Request{
		Leaving: leftovers, Role: inventory.Variant, Reason: "was left by an unfinished pipeline",
	})
	if err != nil {
		return in, err
	}
	in.hooks, err = preflight(ctx, s, in, len(app.Entries)-len(leftovers))
	return in, err
}

// preflight refuses whatever can be known to go wrong before the first change of an app with so many objects.
// It returns the plan of the hooks that are due.
func preflight(ctx context.Context, s session, in intent, size int) (hooks *change.Change, err error) {
	if len(in.main.Stops) > 0 && (len(in.points) > 0 || in.pipeline != nil) {
		return nil, refuseStopped(s.report.Report, in.main.Stops)
	}
	if err := s.changes.check(ctx, in.main); err != nil {
		return nil, err
	}
	if in.pipeline != nil {
		if err := in.pipeline.checkNames(ctx); err != nil {
			return nil, err
		}
	}
	if err := in.main.CheckRights(ctx); err != nil {
		return nil, err
	}
	if hooks, err = s.hooks.plan(ctx, in.points, in.main.Groundwork()); err != nil {
		return nil, err
	}
	if err := s.consent.confirmMarked(in.main, gitops.Prune); err != nil {
		return nil, err
	}
	if err := in.main.ConfirmDeletions(size, "app "+s.app.Name, s.consent.confirm); err != nil {
		return nil, err
	}
	return hooks, s.changes.executor.CheckUndo(ctx, in.main, hooks)
}

// isIdle reports whether a sync would change neither an object nor the inventory, and has nothing to wait for.
func isIdle(ctx context.Context, s session, watch rollout, in intent) bool {
	if in.main.Writes() || len(in.points)+len(in.sweep.Steps)+len(in.main.LeftStopped(s.app.Holder())) > 0 ||
		!isOnRecord(s.app.App, s.source.spec, s.source.set) || in.main.Alters(s.app.Entries) {
		return false
	}
	if !watch.request.Wait {
		return true
	}
	unready, err := watch.unready(ctx, s.source.set.Manifests.Keys(), 0)
	return err == nil && len(unready) == 0
}

func preview(ctx context.Context, s session, in intent) {
	in.main.Validate(ctx)
	s.changes.account.Add(in.sweep)
	s.changes.account.Add(in.main)
	if in.pipeline != nil {
		in.pipeline.preview()
	}
}

package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// deleteApp removes an app's objects under the guards of a prune, and then the
// app. While any of them is held, the app stays on record.
func deleteApp(ctx context.Context, s session) error {
	served, err := findApp(ctx, s.client, s.app, s.report.Name)
	if err == nil {
		err = s.source.readLibrary(ctx, served)
	}
	if err == nil {
		s.source.set, _, err = declared.Place(nil, appspec.Spec{}, false, s.source.cluster)
	}
	if err != nil {
		return err
	}
	s.app.Follow(s.source.set.Platforms)
	if s.request.Orphan {
		return forget(ctx, s)
	}
	return s.whileLocked(ctx, func(ctx context.Context, _ bool) (action, error) {
		in, err := planDelete(ctx, s)
		switch {
		case err != nil || !s.app.Exists():
			return nil, err
		case s.report.DryRun:
			s.changes.account.Add(in.main)
			s.hooks.account(ctx, in.hooks)
			return nil, nil
		}
		return func(ctx context.Context) error { return deleteObjects(ctx, s, in) }, nil
	})
}

// forget deletes an app's record, and none of its objects.
func forget(ctx context.Context, s session) error {
	err := s.whileLocked(ctx, func(context.Context, bool) (action, error) {
		err := s.consent.confirm(fmt.Sprintf("this forgets app %s, and leaves its %s to nobody",
			s.app.Name, report.Count(len(s.app.Entries), "object")))
		if err != nil || s.report.DryRun || !s.app.Exists() {
			return nil, err
		}
		return func(ctx context.Context) error { return s.app.Store.Delete(ctx, s.app.App) }, nil
	})
	if err != nil {
		return err
	}
	for key := range s.app.Entries {
		s.changes.account.Skip(key, "stays, and belongs to no app")
	}
	return nil
}

func deletionOf(entries []inventory.Entry) change.Request {
	return change.Request{Leaving: entries, Reason: "its app is deleted", WholeApp: true}
}

func planDelete(ctx context.Context, s session) (in intent, err error) {
	s.source.spec.Namespace = s.app.Namespace
	if in.points = hook.Deletion; slices.Contains(s.app.Owed.Hooks, appspec.PostDelete) {
		in.points = hook.Points{appspec.PostDelete}
	}
	if in.main, err = s.changes.plan(ctx, deletionOf(s.app.Sorted())); err != nil {
		return in, err
	}
	if s.source.set.Hooks, err = hooksOfDeletion(ctx, s.app, in.main, s.report.Report); err != nil {
		return in, err
	}
	s.source.stored = s.source.set.Hooks.Objects()
	if err := in.main.CheckRights(ctx); err != nil {
		return in, err
	}
	if in.hooks, err = s.hooks.plan(ctx, in.points, nil); err != nil {
		return in, err
	}
	objects := report.Count(len(s.app.Entries), "object")
	if err := s.consent.confirm(fmt.Sprintf("this deletes app %s and its %s", s.app.Name, objects)); err != nil {
		return in, err
	}
	if err := s.consent.confirmMarked(in.main, gitops.Delete); err != nil {
		return in, err
	}
	return in, s.changes.executor.CheckUndo(ctx, in.main, in.hooks)
}

// hooksOfDeletion returns the hooks that the last sync recorded, unless another run has stopped the app.
func hooksOfDeletion(ctx context.Context, app *change.Inventory, deletion *change.Change, r *report.Report) (declared.List, error) {
	objects, err := app.Store.DeleteHooks(ctx, app.App)
	if len(objects) == 0 {
		return nil, err
	}
	stops, err := deletion.StopsOfLeaving(app.Holder())
	if err != nil {
		return nil, err
	}
	var holders []string
	var gaps report.Findings
	for _, stop := range stops {
		if !r.Allows(report.WorkloadLeftStopped, stop.Key) {
			holders, gaps = append(holders, stop.Holder), append(gaps, stop.Finding())
		}
	}
	switch hook.OnDeletion(holders) {
	case hook.Refuse:
		return nil, refuseStopped(r, gaps)
	case hook.Skip:
		deletion.Findings = append(deletion.Findings, report.DeleteHooksSkipped.
			Newf("the hooks of the app's deletion are not run, since %s was stopped by %s", gaps[0].Key.Short(), holders[0]).
			Remedyf("if the app lives on nowhere else, they are due: %s %s runs them with the deletion",
				report.Setting("allow"), report.WorkloadLeftStopped))
		return nil, nil
	case hook.Run:
	}
	var hooks declared.List
	for _, o := range objects {
		m := declared.Stored(o, "the app's record")
		if m.Hook == nil {
			return nil, report.Refusef("the recorded hook %s cannot be read; sync the app first, or give %s",
				o.Key.Short(), report.Setting("orphan"))
		}
		r.AllowAnnotated(o)
		hooks = append(hooks, m)
	}
	return hooks, nil
}

func deleteObjects(ctx context.Context, s session, in intent) (err error) {
	if len(s.source.set.Hooks) > 0 {
		err = deleteBetweenHooks(ctx, s, in.points)
	} else if err = s.app.Store.SetDeleteHooks(ctx, s.app.App, nil); err == nil {
		// Skipped hooks leave the record first, or a rerun that finds no stopped workload would run them.
		err = s.changes.carryOut(ctx, in.main)
	}
	if err == nil && len(s.app.Entries) == 0 {
		return s.app.Store.Delete(ctx, s.app.App)
	}
	if err == nil {
		s.report.Record(report.AppKept.Newf("app %s stays on record for the %s that it still has",
			s.app.Name, report.Count(len(s.app.Entries), "object")).
			Remedyf("'davit app delete --orphan' forgets it"))
	}
	// No manifests are running now, so there is no revision to roll back to.
	return s.finish(ctx, err == nil, err)
}

// deleteBetweenHooks keeps the app's namespaces for last, since the hooks run in them.
func deleteBetweenHooks(ctx context.Context, s session, points hook.Points) error {
	app, hooks := s.app.App, s.source.set.Hooks.ByKey()
	isLast := func(entry inventory.Entry) bool { return entry.Key.Is(object.Namespace) || hooks[entry.Key] != nil }
	err := s.hooks.run(ctx, points.Among(appspec.PreDelete), nil)
	if err == nil {
		app.Owed.Hooks = hook.Points{appspec.PostDelete}
		_, err = s.changes.attempt(ctx, deletionOf(slices.DeleteFunc(app.Sorted(), isLast)))
	}
	if err == nil && !s.report.HasGaps() {
		err = s.hooks.run(ctx, points.Among(appspec.PostDelete), nil)
	}
	if err = errors.Join(err, s.hooks.removeSpent(ctx, true)); err != nil || s.report.HasGaps() {
		return err
	}
	s.source.set.Hooks, app.Owed.Hooks = nil, nil
	var last []inventory.Entry
	for _, entry := range app.Sorted() {
		_, namespaceGoes := app.Entries[object.NamespaceKey(entry.Key.Namespace)]
		if hooks[entry.Key] != nil && entry.Role == inventory.Hook && !namespaceGoes {
			delete(app.Entries, entry.Key) // Its policy leaves it for people to look at.
		} else if isLast(entry) {
			last = append(last, entry)
		}
	}
	_, err = s.changes.attempt(ctx, deletionOf(last))
	return err
}

package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// A hookRunner plans and runs an app's hooks. Package hook says which and when.
type hookRunner struct {
	client  *cluster.Client
	report  *report.Report
	changes applier
	// spent are the hooks that have run, and that their policies have yet to delete.
	spent map[object.Key]*declared.Manifest
}

func (h *hookRunner) at(points ...appspec.Point) declared.List {
	return hook.At(h.changes.source.set.Hooks, points...)
}

// changed returns the hooks of an upgrade that are not as their last run left them.
func (h *hookRunner) changed(ctx context.Context) (declared.List, error) {
	src := h.changes.source
	edited, configs := hook.Compare(src.set.Hooks, h.changes.app.Entries)
	if len(edited) > 0 && src.chart != nil {
		again, _, err := src.render(ctx)
		if err != nil {
			return nil, err
		}
		edited = hook.Stable(edited, again.Hooks)
	}
	found := h.client.GetMetadataByKeys(ctx, src.set.Future, configs.Keys())
	return append(edited, configs.Where(func(m *declared.Manifest) bool { return found[m.Key] == cluster.Found{} })...), nil
}

// planPending plans, for a diff, the hooks that have changed or are owed.
func (h *hookRunner) planPending(ctx context.Context) (*change.Change, error) {
	hooks, err := h.changed(ctx)
	if err != nil {
		return nil, err
	}
	owed := h.at(h.changes.app.Owed.Hooks...).Where(func(m *declared.Manifest) bool {
		return !slices.Contains(hooks, m) && !m.Hook.RunsAt(appspec.PostDelete)
	})
	c, err := h.changes.plan(ctx, change.Request{Manifests: append(hooks, owed...), Role: inventory.Hook})
	if err == nil {
		markRemade(c)
	}
	return c, err
}

// plan plans the hooks of some points for the checks that come before any change, and for a
// dry run. Groundwork is what will be created ahead of them. It returns nil if there are none.
func (h *hookRunner) plan(ctx context.Context, points hook.Points, groundwork declared.List) (*change.Change, error) {
	hooks := h.at(points...).ByKey()
	if len(hooks) == 0 {
		return nil, nil
	}
	c, err := h.changes.plan(ctx, change.Request{
		Manifests: slices.AppendSeq(slices.Clone(groundwork), maps.Values(hooks)), Role: inventory.Hook,
	})
	if err != nil {
		return nil, err
	}
	c.Steps = c.Steps[len(groundwork):]
	if err := h.changes.check(ctx, c); err != nil {
		return nil, err
	}
	markRemade(c)
	return c, c.CheckRights(ctx)
}

func markRemade(c *change.Change) {
	for _, s := range c.Steps {
		if s.Live != nil && hook.IsRemade(c.Manifests[s.Key]) {
			s.Action, s.Reason = report.Replace, "is left from before"
		}
	}
}

// account reports the hooks that are not due and, in a dry run, those that are.
func (h *hookRunner) account(ctx context.Context, due *change.Change) {
	if due != nil && h.report.DryRun {
		due.Validate(ctx)
		h.changes.account.Add(due)
	}
	for _, m := range h.changes.source.set.Hooks {
		h.changes.account.Skip(m.Key, "is a "+hook.Title(m)+" that is not due")
	}
}

// run runs the hooks of some points one by one, up to the first that fails. Before, if set, is called ahead of each.
func (h *hookRunner) run(ctx context.Context, points hook.Points, before func(*declared.Manifest) error) (err error) {
	for _, m := range h.at(points...) {
		if before != nil {
			err = before(m)
		}
		if err == nil {
			err = h.runOne(ctx, m)
		}
		if err != nil {
			break
		}
	}
	if owed := &h.changes.app.Owed; err == nil {
		owed.Hooks = hook.Points(owed.Hooks).Without(points...)
	}
	return errors.Join(err, h.removeSpent(ctx, false))
}

func (h *hookRunner) runOne(ctx context.Context, m *declared.Manifest) error {
	report.Notef(ctx, "%s: %s", hook.Title(m), m.Key.Short())
	delete(h.spent, m.Key)
	created, err := h.create(ctx, m)
	if err != nil {
		return change.Failure("start "+m.Key.Short()+", a "+hook.Title(m), err)
	}
	trouble, err := h.await(ctx, created)
	if err != nil {
		return err
	}
	if hook.IsSpent(m, trouble != "") {
		h.spent[m.Key] = m
	}
	if trouble == "" {
		return nil
	}
	h.report.Record(report.SyncHookFailed.On(m.Key, "%s, a %s, %s", m.Key.Short(), hook.Title(m), h.changes.source.mask(trouble)).
		Remedyf("see its pod's events and log, mend it, and run the command again"))
	if h.report.Allows(report.SyncHookFailed, m.Key) {
		return nil
	}
	return fmt.Errorf("stopped at the hook %s", m.Key.Short())
}

// create puts a hook's object in the place of what an earlier run left.
func (h *hookRunner) create(ctx context.Context, m *declared.Manifest) (*plan.Step, error) {
	req := change.Request{Manifests: declared.List{m}, Role: inventory.Hook}
	if hook.IsRemade(m) {
		c, err := h.changes.plan(ctx, req)
		if err == nil {
			err = h.changes.checkOwnership(ctx, c)
		}
		if err == nil && c.Steps[0].Live != nil {
			err = h.remove(ctx, []inventory.Entry{{Key: m.Key, UID: c.Steps[0].Live.UID}}, "makes way for the hook's next run")
		}
		if err != nil {
			return nil, err
		}
	}
	c, err := h.changes.bringAbout(ctx, req)
	switch {
	case err != nil:
		return nil, err
	case c.Steps[0].Action != report.Create && hook.RunsToEnd(m.Key):
		return nil, errors.New("its last run is held, so it cannot run again; delete that")
	case m.Key.Is(object.CustomResourceDefinition):
		err = h.changes.refresh(ctx)
	}
	return c.Steps[0], err
}

// await returns what went wrong with a hook, or "" once it has succeeded.
func (h *hookRunner) await(ctx context.Context, s *plan.Step) (trouble string, err error) {
	if !hook.RunsToEnd(s.Key) {
		return "", nil
	}
	timeout := change.Timeout(h.changes.request)
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = cluster.Poll(waiting, func() (ended bool, err error) {
		live, err := h.client.Get(waiting, s.Resource, s.Key.Namespace, s.Key.Name)
		switch {
		case apierrors.IsNotFound(err), err == nil && live.UID != s.UID:
			ended, trouble = true, "was deleted before it had ended"
		case err == nil:
			ended, trouble = hook.Outcome(live)
		case !cluster.IsPassing(err):
			return false, fmt.Errorf("watch the hook %s: %w", s.Key.Short(), err)
		}
		return ended, nil
	})
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		return fmt.Sprintf("did not end within %s", timeout), nil
	}
	return trouble, err
}

// removeSpent deletes the hooks whose policies ask for it. Some stay until the run's end.
func (h *hookRunner) removeSpent(ctx context.Context, atEnd bool) error {
	var entries []inventory.Entry
	for key, m := range h.spent {
		if (atEnd || !m.Hook.OutlastsPoint) && ctx.Err() == nil {
			entries = append(entries, h.changes.app.Entries[key])
			delete(h.spent, key)
		}
	}
	return change.Failure("delete the hooks that have run", h.remove(ctx, entries, "is a hook, and its policy deletes it"))
}

// remove also waits for their pods, so that two runs of a hook never overlap.
func (h *hookRunner) remove(ctx context.Context, entries []inventory.Entry, reason string) error {
	c, err := h.changes.bringAbout(ctx, change.Request{Leaving: entries, Role: inventory.Hook, Reason: reason})
	if err != nil || c == nil {
		return err
	}
	pods := slices.DeleteFunc(c.Loss().Deleted, func(key object.Key) bool { return !key.Is(object.Pod) })
	return h.changes.executor.AwaitGone(ctx, h.changes.source.set, pods)
}

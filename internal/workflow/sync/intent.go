package sync

import (
	"fmt"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// intent is a sync as planned.
type intent struct {
	// main takes the app from its live state to its manifests.
	main *change.Change
	// sweep removes the variants that a killed pipeline left.
	sweep *change.Change
	// pipeline is nil for a quick sync, which is just main.
	pipeline *pipeline
	// points are those whose hooks are due, and hooks is the plan of these; nil if there are none.
	points hook.Points
	hooks  *change.Change
	// hooksChanged says that some hook is not as it last ran.
	hooksChanged bool
	// prune says that what left the manifests is deleted, and prunesLast that this waits for the rollout.
	prune, prunesLast bool
}

// isOneStep reports whether main can be carried out as it was planned, with nothing before or among its steps.
func (in intent) isOneStep() bool { return in.pipeline == nil && len(in.points) == 0 && !in.prunesLast }

// isEmpty reports whether the source has nothing, or only hooks where it had more.
func isEmpty(set declared.Set, departed []inventory.Entry) bool {
	written := slices.ContainsFunc(set.Manifests, func(m *declared.Manifest) bool { return m.At.File != "" })
	return !written && (len(set.Hooks) == 0 || len(departed) > 0)
}

// namespaceMove is the concern that one name may be in use for two copies of an app, whether the app
// gives the namespace or its manifests do, as overlays often do. It is "" if the app stays where it is.
func namespaceMove(app *inventory.App, namespace string, keys []object.Key) string {
	var declaredBefore []object.Key
	for key, entry := range app.Entries {
		if entry.Role == inventory.Declared {
			declaredBefore = append(declaredBefore, key)
		}
	}
	was, now := declared.Namespaces(declaredBefore), declared.Namespaces(keys)
	missesSome := slices.ContainsFunc(was, func(namespace string) bool { return !slices.Contains(now, namespace) })
	addsSome := slices.ContainsFunc(now, func(namespace string) bool { return !slices.Contains(was, namespace) })
	switch before, after := app.Namespace, namespace; {
	case before != after && before != "" && after != "":
		was, now = []string{before}, []string{after}
	case missesSome && len(now) > 0 && (addsSome || before != after):
	default:
		return ""
	}
	return fmt.Sprintf("this moves app %s from namespace %s to %s (a second copy needs another --name)",
		app.Name, report.Some(was, 3), report.Some(now, 3))
}

// changesApp does not count the pruning of what hooks have left.
func changesApp(steps []*plan.Step, entries change.Entries) bool {
	return slices.ContainsFunc(steps, func(s *plan.Step) bool {
		return s.Writes() && (s.Desired != nil || entries[s.Key].Role != inventory.Hook)
	})
}

// isOnRecord reports whether the head of an app's record is as a sync would leave it.
func isOnRecord(app *inventory.App, spec appspec.Spec, set declared.Set) bool {
	return app.State == inventory.Synced && app.Namespace == spec.Namespace &&
		app.HasRevision() == keepsRevision(spec) && app.HasDeleteHooks(deleteHooksOf(set))
}

// refuseStopped refuses to run the code of an app while another run keeps some of it stopped.
func refuseStopped(r *report.Report, stops report.Findings) error {
	r.Record(stops...)
	return report.Refusef("the app's hooks or pipeline would run although %s is stopped; give %s %s to run them regardless",
		stops[0].Key.Short(), report.Setting("allow"), report.WorkloadLeftStopped)
}

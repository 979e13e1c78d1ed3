// Package hook decides which of an app's Helm and Argo CD hooks run, and in which order. It reads no cluster.
package hook

import (
	"cmp"
	"slices"
	"strings"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// Points is a set of moments at which hooks run.
type Points []appspec.Point

// The points, by where they come.
var (
	Pre      = Points{appspec.PreInstall, appspec.PreUpgrade}
	Post     = Points{appspec.PostInstall, appspec.PostUpgrade}
	Deletion = Points{appspec.PreDelete, appspec.PostDelete}

	installation = Points{appspec.PreInstall, appspec.Sync, appspec.PostInstall}
	upgrade      = Points{appspec.PreUpgrade, appspec.Sync, appspec.PostUpgrade}
)

// Among returns those of p that are wanted.
func (p Points) Among(wanted ...appspec.Point) Points {
	return slices.DeleteFunc(slices.Clone(p), func(point appspec.Point) bool { return !slices.Contains(wanted, point) })
}

// Without returns those of p that are not among the others.
func (p Points) Without(others ...appspec.Point) Points {
	return slices.DeleteFunc(slices.Clone(p), func(point appspec.Point) bool { return slices.Contains(others, point) })
}

// At returns the hooks of some points, in the order in which they run. At one weight, what a Job may need comes before it.
func At(hooks declared.List, points ...appspec.Point) declared.List {
	turn := func(m *declared.Manifest) int {
		if RunsToEnd(m.Key) {
			return 1
		}
		return 0
	}
	hooks = hooks.Where(func(m *declared.Manifest) bool { return m.Hook.RunsAt(points...) })
	slices.SortStableFunc(hooks, func(a, b *declared.Manifest) int {
		return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(turn(a), turn(b)), cmp.Compare(a.Key.Name, b.Key.Name))
	})
	return hooks
}

// Title names a hook's kind in the words of its annotation.
func Title(m *declared.Manifest) string { return gitops.HookName(m.Annotations()) + " hook" }

// IsInstalled reports whether a sync of the app has ever come past its first hooks.
func IsInstalled(app *inventory.App) bool {
	for key, entry := range app.Entries {
		if entry.Role != inventory.Hook && !declared.IsShared(key) {
			return true
		}
	}
	return app.State == inventory.Synced
}

// Due returns the points whose hooks a sync runs: its own if it installs or changes the app, and those that a failed sync owes.
func Due(hooks declared.List, owed Points, isUpgrade, changes bool) Points {
	due := owed.Without(appspec.PostDelete)
	if !isUpgrade {
		due = append(due, installation...)
	} else if changes {
		due = append(due, upgrade...)
	}
	slices.Sort(due)
	return slices.DeleteFunc(slices.Compact(due), func(p appspec.Point) bool { return len(At(hooks, p)) == 0 })
}

// Compare returns the hooks of an upgrade whose manifests are not those that they last ran with. Of the others,
// it returns the Secrets and ConfigMaps, which count as changed if they have gone missing.
func Compare(hooks declared.List, entries map[object.Key]inventory.Entry) (edited, configs declared.List) {
	for _, m := range At(hooks, upgrade...) {
		switch entry := entries[m.Key]; {
		case entry.Role != inventory.Hook || entry.Manifest == "":
		case entry.Manifest != m.Digest():
			edited = append(edited, m)
		case declared.IsConfig(m.Key):
			configs = append(configs, m)
		}
	}
	return edited, configs
}

// Stable returns the hooks that are the same in another render. One that differs at each, as by a generated
// certificate, would run at every sync.
func Stable(hooks, again declared.List) declared.List {
	return hooks.Where(func(m *declared.Manifest) bool {
		return slices.ContainsFunc(again, func(other *declared.Manifest) bool { return other.Digest() == m.Digest() })
	})
}

// IsSpent reports whether a hook's policy deletes it after a run that ended so.
// As in Helm, a definition stays: all objects of its kind would go with it.
func IsSpent(m *declared.Manifest, failed bool) bool {
	return !m.Key.Is(object.CustomResourceDefinition) && (failed && m.Hook.DeleteFailed || !failed && m.Hook.DeleteSucceeded)
}

// Verdict is what becomes of the hooks of an app's deletion.
type Verdict int

// The verdicts.
const (
	Run Verdict = iota
	// Skip is for an app that may live on elsewhere, where its hooks could tear down what it still needs.
	Skip
	// Refuse is for an app whose data another run is working on.
	Refuse
)

// migrationPrefix begins the name under which a migration stops workloads.
const migrationPrefix = "migration/"

// OnDeletion decides by the names of the runs that have stopped some of the app's workloads.
func OnDeletion(holders []string) Verdict {
	switch {
	case slices.ContainsFunc(holders, func(holder string) bool { return strings.HasPrefix(holder, migrationPrefix) }):
		return Skip
	case len(holders) > 0:
		return Refuse
	}
	return Run
}

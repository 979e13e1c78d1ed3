// Package prune finds what the backup's selection matches in the target, and the backup lacks.
package prune

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/objects/selection"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/target"
)

// Result is what to prune.
type Result struct {
	Removals []plan.Removal
	// Matched counts the target's objects that could be pruned at all.
	Matched  int
	Findings report.Findings
}

// Find runs the backup's selection on the target, and narrows that by the restore's own filter.
func Find(ctx context.Context, t target.Cluster, d *draft.Draft, stored *archive.Manifest, filter scope.Filter) (Result, error) {
	if stored.ImportedFrom != "" {
		return Result{}, report.Refusef("a backup imported from %s does not say what it was meant to hold, so it cannot prune; leave out %s",
			stored.ImportedFrom, report.Setting("prune"))
	}
	source, err := underOldNames(selection.InCluster(t.Client, t.Served), d.Mappings.NamespaceMappings, d.Relations)
	if err != nil {
		return Result{}, err
	}
	var mu sync.Mutex
	candidates := map[object.Key]plan.Removal{}
	live, err := selection.Select(ctx, source, stored.Selection, selection.Options{Stored: true, Emit: func(o *object.Object) error {
		if removal, ok := candidate(d, o); ok {
			mu.Lock()
			defer mu.Unlock()
			candidates[o.Key] = removal
		}
		return nil
	}})
	if err != nil {
		return Result{}, err
	}
	rules := scope.Rules{Filter: confine(filter, stored.Selection.Filter, live)}
	narrowed, err := selection.Select(ctx, source, rules, selection.Options{Stored: true})
	if err != nil {
		return Result{}, err
	}
	var matched []object.Key
	for _, member := range live.Members {
		if within := narrowed.Member(member.Key); !member.Related() && within != nil && !within.Related() {
			matched = append(matched, member.Key)
		}
	}
	result := choose(matched, candidates, stored, d.Platforms)
	for _, gap := range slices.Concat(live.Findings.With(report.ObjectsForbidden), live.Findings.With(report.ObjectsUnreadable)) {
		gap.Message = "not all can be pruned: " + gap.Message
		result.Findings = append(result.Findings, gap)
	}
	return result, nil
}

// choose returns the matched candidates that the backup lacks, though it could have held them.
func choose(matched []object.Key, candidates map[object.Key]plan.Removal, stored *archive.Manifest, platforms *platform.Table) (result Result) {
	for _, key := range matched {
		removal, ok := candidates[key]
		if !ok || slices.ContainsFunc(stored.Unlisted, func(u scope.Unlisted) bool { return u.Covers(key) }) {
			continue
		}
		if result.Matched++; !slices.ContainsFunc(platforms.Keys(key), stored.Has) {
			result.Removals = append(result.Removals, removal)
		}
	}
	return result
}

// confine keeps the restore's own filter from reading beyond the backup's namespaces.
func confine(filter, stored scope.Filter, live *selection.Result) scope.Filter {
	if len(filter.IncludeNamespaces) == 0 && len(stored.IncludeNamespaces) > 0 &&
		!slices.ContainsFunc(live.Members, func(m *selection.Member) bool {
			return m.Key.Namespace == "" && !m.Key.Is(object.Namespace) && !m.Related()
		}) {
		filter.IncludeNamespaces = stored.IncludeNamespaces
	}
	return filter
}

// candidate takes a live object under its old name, and reports whether prune may consider it at all.
func candidate(d *draft.Draft, o *object.Object) (plan.Removal, bool) {
	removal := plan.Removal{Key: d.Mappings.Key(o.Key), UID: o.UID, Reason: "matches the backup's selection, and is not in the backup"}
	renames := len(d.Mappings.NamespaceMappings) > 0
	switch {
	case d.Secrets.Include(o):
		removal.Hold = "it " + draft.OpensRepository
	case rewrite.NotRestored(o, d.Platforms) != "", rewrite.IsSystem(o), rewrite.IsDefaultAccount(o.Key), o.Controller() != nil, renames &&
		o.Key.Namespace == "":
		return removal, false
	case isOwn(o):
		removal.Hold = "it is protected, as a part of davit"
	case d.Clone && !d.IsMapped(removal.Key) && d.NamesMapped(o):
		removal.Hold = "it is shared with the original of this clone"
	case o.Key.Is(object.PersistentVolume) && o.Get("status.phase").Str == string(corev1.VolumeBound):
		removal.Hold = "it is bound"
	}
	removal.Expected = true
	return removal, true
}

// isOwn reports whether an object is part of davit, or of its records. A claim is its app's.
func isOwn(o *object.Object) bool {
	group := v1alpha1.GroupVersion.Group
	return o.Key.Group == group && !o.Key.Is(object.ManagedResourceClaim) ||
		o.Labels[object.InventoryLabel] != "" || o.Labels["app.kubernetes.io/name"] == "davit" ||
		o.Key.Namespace == object.SystemNamespace || o.Key == object.NamespaceKey(object.SystemNamespace) ||
		o.Key.Is(object.CustomResourceDefinition) && strings.HasSuffix(o.Key.Name, "."+group)
}

package copies

import (
	"slices"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inert"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/target"
)

// Bindings returns the items that bind the same thing outside the cluster as an original that may still exist. Such a thing
// is shared by all clusters, so a restore into another one is a copy too. Only the user knows a rehearsal from a disaster.
func (r Rules) Bindings(items []*draft.Item) []*draft.Item {
	sameCluster := r.TargetAlias != "" && r.TargetAlias == archive.ClusterAlias(r.SourceID)
	return slices.DeleteFunc(slices.Clone(items), func(it *draft.Item) bool {
		return it.Skip != "" || sameCluster && !r.isCloned(it) || r.Platforms.Holds(it.Source, it.Object) == ""
	})
}

// HoldBindings skips those that the user has not activated, since no field makes them inert.
func (r Rules) HoldBindings(bindings []*draft.Item, live target.Lookup) (findings report.Findings) {
	for _, it := range bindings {
		name, existing, reason := it.Key.Short(), live(it.Key), r.Platforms.Holds(it.Source, it.Object)
		switch {
		case existing != nil && r.Platforms.Holds(it.Source, existing) != "": // It is bound already.
		case r.activates(inert.Bindings):
			it.IfCreated = append(it.IfCreated, report.BindingShared.On(it.Key, "%s competes with its original, if that still exists", name).
				Remedyf("remove the original's finalizers, so that it undoes nothing as it goes, and delete it"))
		case r.isCloned(it) || existing != nil:
			it.Skip = reason
			findings = append(findings, report.BindingHeld.On(it.Key, "%s is not restored, since it %s", name, reason).
				Remedyf("give it its own with --patch, or restore with %s", report.Setting("activate=bindings")).AsNote())
		default:
			it.Skip = reason
			findings = append(findings, report.BindingHeld.On(it.Key, "%s is not restored, since it %s", name, reason).
				Remedyf("if the original is gone for good, restore again with %s", report.Setting("activate=bindings")))
		}
	}
	return findings
}

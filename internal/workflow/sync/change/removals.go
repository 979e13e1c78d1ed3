package change

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// removalFacts are what decides which leaving objects are put to the plan at all.
type removalFacts struct {
	// blocked is why nothing may be deleted, or nil.
	blocked error
	others  inventory.Claims
	// home is the namespace of the app's inventory.
	home string
	// unbound are the claims that have no volume yet, unless volumes may be pruned.
	unbound map[object.Key]bool
}

func (p Planner) readRemovalFacts(ctx context.Context, set declared.Set, req Request) (facts removalFacts, err error) {
	if req.Keep || len(req.Leaving) == 0 {
		return facts, nil
	}
	if req.Role == inventory.Declared {
		if facts.blocked = checkDiscovery(set.Served, req.Leaving); facts.blocked != nil {
			return facts, nil
		}
	}
	facts.home, facts.unbound = p.Inventory.Store.Namespace(), map[object.Key]bool{}
	if !p.Spec.PruneVolumes && req.Role == inventory.Declared && req.Reason == "" {
		claims := plan.Loss{Deleted: keysOf(req.Leaving)}.Claims()
		for key, claim := range p.Client.GetByKeys(ctx, set.Future, claims) {
			facts.unbound[key] = claim.Object != nil && claim.Object.Get("spec.volumeName").Str == ""
		}
	}
	facts.others, err = p.Inventory.Others(ctx)
	return facts, err
}

// checkDiscovery fails if some API does not answer, since what a deletion would
// take along is then unknown. An API that is itself leaving is no obstacle.
func checkDiscovery(served *object.Catalog, leaving []inventory.Entry) error {
	byName := func(a, b schema.GroupVersion) int { return cmp.Compare(a.String(), b.String()) }
	for _, api := range slices.SortedFunc(maps.Keys(served.Unavailable), byName) {
		service := object.NewKey(object.APIService, false, api.Version+"."+api.Group)
		if !slices.Contains(keysOf(leaving), service) {
			return fmt.Errorf("nothing is deleted while discovery of %s fails (%w); repair or remove %s, then run the command again",
				api, served.Unavailable[api], service.Short())
		}
	}
	return nil
}

// A proposal is the leaving entries as the plan's input, with the holds that only a sync knows of.
type proposal struct {
	removals []plan.Removal
	// kept are those that are not even put to the plan, and released those that stay but are no longer the app's.
	kept     []report.Item
	released map[object.Key]bool
	findings report.Findings
}

func propose(req Request, facts removalFacts) proposal {
	p := proposal{released: map[object.Key]bool{}}
	reason := cmp.Or(req.Reason, LeftManifests)
	keep := func(key object.Key, action report.Action, why string) {
		p.kept = append(p.kept, report.Item{Key: key, Action: action, Reason: reason + why})
	}
	for _, entry := range req.Leaving {
		switch {
		case req.Keep:
			keep(entry.Key, report.Skip, ", and pruning is off")
		case facts.blocked != nil:
			keep(entry.Key, report.Hold, ", but discovery failed")
		case entry.UID == "" || isStray(entry):
			keep(entry.Key, report.Hold, ", but cannot be read")
		default:
			removal := plan.Removal{Key: entry.Key, UID: entry.UID, Wave: entry.Order, Reason: reason}
			removal.Hold, p.released[entry.Key] = facts.hold(entry)
			removal.Expected = p.released[entry.Key] || req.Role == inventory.Hook
			p.removals = append(p.removals, removal)
		}
	}
	if facts.blocked != nil {
		p.findings = append(p.findings, report.PruneBlocked.Newf("%v", facts.blocked))
	}
	if req.Keep && len(req.Leaving) > 0 {
		p.findings = append(p.findings,
			report.NotPruned.Newf("no longer in the manifests, but kept until you give %s: %s",
				report.Setting("prune"), declared.Names(keysOf(req.Leaving), 3)))
	}
	return p
}

// hold returns why an object must stay, and whether it is then no longer the app's concern.
func (f removalFacts) hold(entry inventory.Entry) (reason string, release bool) {
	switch needing := declaring(f.others[entry.Key]); {
	case len(needing) > 0:
		return appNames(needing) + " still needs it", len(declaring(f.others.On(entry.Key, entry.UID))) > 0
	case entry.Key == object.NamespaceKey(f.home):
		return "it holds the inventories of apps", true
	case f.unbound[entry.Key]:
		// The plan's guard goes by the volume. This claim may get one, and data, while it is on its way to another app.
		return "it is not bound yet, so its reclaim policy is not known; give --prune-volumes to delete it", false
	}
	return "", false
}

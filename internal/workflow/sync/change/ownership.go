package change

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// standing is what an existing object, whose UID is not in the app's inventory, is to the app.
type standing int

const (
	// shared objects are declared by several apps.
	shared standing = iota
	// leftByHook is an earlier run of the hook that takes its name.
	leftByHook
	// Only --adopt takes over the rest.
	ofOtherApp
	remade
	unknown
)

// standingOf judges the live object of a step, given the other apps that have it on record.
func standingOf(s *plan.Step, role inventory.Role, entries Entries, owners []inventory.Claim) standing {
	entry, known := entries[s.Key]
	switch {
	case len(owners) > 0 && (s.Key.Is(object.Namespace) || declared.IsShared(s.Key) && len(s.Changes) == 0):
		return shared
	case len(owners) > 0:
		return ofOtherApp
	case isLeftByHook(s, role):
		return leftByHook
	case known && entry.Role != inventory.Hook:
		return remade
	}
	return unknown
}

// isLeftByHook reports whether a hook's step meets a past run, as Helm and an app's deletion leave them.
func isLeftByHook(s *plan.Step, role inventory.Role) bool {
	return role == inventory.Hook && hook.RunsToEnd(s.Key) && s.Live != nil && gitops.IsHook(s.Live.Annotations())
}

// Foreign returns the steps whose live objects only --adopt may take over, and notes in each why.
func (i *Inventory) Foreign(ctx context.Context, c *Change) (steps []*plan.Step, err error) {
	// An object stays the app's when its manifest changes to another kind that serves it.
	own := sets.New[types.UID]()
	for _, entry := range i.Entries {
		own.Insert(entry.UID)
	}
	for _, s := range c.Steps {
		// davit itself makes the inventory's namespace, before it applies anything.
		if s.Desired == nil || s.Live == nil || own.Has(s.Live.UID) || s.Key == object.NamespaceKey(i.Store.Namespace()) {
			continue
		}
		others, err := i.Others(ctx)
		if err != nil {
			return nil, err
		}
		owners := others.On(s.Key, s.Live.UID)
		switch standingOf(s, c.role, i.Entries, owners) {
		case shared:
			s.Desired.Note = "shared with " + appNames(owners)
			continue
		case leftByHook:
			continue
		case ofOtherApp:
			s.Desired.Note = "belongs to " + appNames(owners)
		case remade:
			s.Desired.Note = "was made anew since the last sync, as by a restore"
		case unknown:
			s.Desired.Note = "was not created by this app"
		}
		steps = append(steps, s)
	}
	return steps, nil
}

// CheckOwnership refuses a change that would write others' objects, unless it may adopt them.
func (i *Inventory) CheckOwnership(ctx context.Context, c *Change, adopt bool) error {
	foreign, err := i.Foreign(ctx, c)
	switch {
	case err != nil || len(foreign) == 0:
		return err
	case adopt:
		c.adopt(foreign, i.others)
		return nil
	}
	var problems []error
	for _, s := range foreign {
		problems = append(problems, c.Manifests[s.Key].At.Errorf("%s exists and %s", s.Key.Short(), s.Desired.Note))
	}
	return report.Errorf("%w\ngive %s to take over %s, or use other names",
		declared.Refuse(problems), report.Setting("adopt"), report.Count(len(foreign), "object"))
}

func (c *Change) adopt(foreign []*plan.Step, others inventory.Claims) {
	c.adopted = map[object.Key]bool{}
	for _, s := range foreign {
		c.adopted[s.Key], s.Desired.Note = true, "adopted, though it "+s.Desired.Note
		if rivals := declaring(others.On(s.Key, s.Live.UID)); len(rivals) > 0 {
			s.Record(s.Finding(report.DeclaredByOther, "is still declared by %s", appNames(rivals)).
				Remedyf("take it out of those manifests, or each sync undoes the other's"))
		}
	}
}

// declaring returns the claims of the apps that still need their object.
func declaring(claims []inventory.Claim) []inventory.Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(claim inventory.Claim) bool { return claim.Role == inventory.Departed })
}

func appNames(claims []inventory.Claim) string {
	names := make([]string, len(claims))
	for i, claim := range claims {
		names[i] = claim.App
	}
	slices.Sort(names)
	return "app " + strings.Join(names, " and app ")
}

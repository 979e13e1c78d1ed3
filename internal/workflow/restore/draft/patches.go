package draft

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/restore/target"
)

// preparePatches finds the kinds that the patches aim at, and the definitions that they are checked against.
func (in Input) preparePatches(m rewrite.Mappings) rewrite.Mappings {
	m.Patches = slices.Clone(m.Patches)
	for i := range m.Patches {
		m.Patches[i].Target.Resolve(in.Catalog)
	}
	m.Definitions = map[schema.GroupKind]*object.Object{}
	for _, o := range in.Objects {
		if o.Key.Is(object.CustomResourceDefinition) {
			m.Definitions[object.DefinedBy(o).GroupKind()] = o
		}
	}
	for kind, definition := range in.Definitions {
		if m.Definitions[kind] == nil || in.Policy == plan.Leave {
			m.Definitions[kind] = definition
		}
	}
	return m
}

// ReadDefinitions returns the target's definitions of the source's custom kinds, as far as the user may read them.
func ReadDefinitions(ctx context.Context, t target.Cluster, objects []*object.Object) map[schema.GroupKind]*object.Object {
	var keys []object.Key
	for _, o := range objects {
		if resource, served := t.Served.Lookup(o.Key.GroupKind()); served && !cluster.IsBuiltInGroup(o.Key.Group) {
			keys = append(keys, cluster.CustomResourceDefinitions.Key("", resource.Name()))
		}
	}
	slices.SortFunc(keys, object.Key.Compare)
	definitions := map[schema.GroupKind]*object.Object{}
	for _, found := range t.Client.GetMany(ctx, cluster.CustomResourceDefinitions, slices.Compact(keys)) {
		if found.Object != nil && !found.Object.Terminating {
			definitions[object.DefinedBy(found.Object).GroupKind()] = found.Object
		}
	}
	return definitions
}

// checkFields finds what the definition that the target will have drops from a custom resource.
func (d *Draft) checkFields(it *Item) {
	dropped := rewrite.UnknownFields(it.Object, d.Mappings.Definitions[it.Key.GroupKind()])
	if len(dropped) > 0 {
		it.IfCreated = append(it.IfCreated, report.FieldsDropped.On(it.Key, "%s does not fit the target's definition of its kind: %s",
			it.Key.Short(), report.Some(dropped, 3)).
			Remedyf("upgrade that CustomResourceDefinition, and restore with %s", report.Setting("existingResourcePolicy=update")))
	}
}

// checkPatchesMatch refuses a patch that matches nothing, since the object that it was meant for would come back without it.
func checkPatchesMatch(patches []rewrite.Patch, items []*Item) (findings report.Findings, _ error) {
	matched := map[string]bool{}
	for _, it := range items {
		for _, name := range it.Patched {
			matched[name] = true
		}
	}
	var problems []error
	for _, patch := range patches {
		switch {
		case matched[patch.Name]:
		case patch.Set != "" && slices.ContainsFunc(patches,
			func(other rewrite.Patch) bool { return other.Set == patch.Set && matched[other.Name] }):
			findings = append(findings, report.ModifierUnused.Newf("the rule at %s matches no object", patch.Name).
				Remedyf("correct its conditions, or take it out"))
		default:
			problems = append(problems, fmt.Errorf("the patch at %s matches no object; correct its target, which goes by the names in the source, or take it out",
				patch.Name))
		}
	}
	return findings, report.Refuse(errors.Join(problems...))
}

// Package cascade deletes objects whose dependents may be of kinds that the user may not list. No undo backup
// holds those, so the garbage collector must not take them: the owner's dependents are orphaned, and davit
// deletes the ones that it has seen.
package cascade

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/rewrite"
)

// Method is how a deletion reaches an object's dependents.
type Method int

// The methods.
const (
	// Collector leaves them to the garbage collector, since all that matter are known.
	Collector Method = iota
	// OneByOne deletes the known ones, and so spares the rest.
	OneByOne
	// None is when only the collector could end the object's pods or its known dependents, and it would take the unknown ones too.
	None
)

// controllers has what the built-in controllers make for an object of each kind.
var controllers = map[schema.GroupKind]struct {
	// runs is the kind that leads to its pods.
	runs schema.GroupKind
	// keepsRecords says that it also has records, which users may seldom delete.
	keepsRecords bool
}{
	object.Deployment:            {runs: object.ReplicaSet},
	object.ReplicaSet:            {runs: object.Pod},
	object.ReplicationController: {runs: object.Pod},
	object.StatefulSet:           {runs: object.Pod, keepsRecords: true},
	object.DaemonSet:             {runs: object.Pod, keepsRecords: true},
	object.CronJob:               {runs: object.Job},
	object.Job:                   {runs: object.Pod},
	object.Service:               {keepsRecords: true},
}

// records are the kinds in which controllers keep their books. Nobody misses them, and they do no harm if they stay.
var records = []schema.GroupKind{object.ControllerRevision, object.EndpointSlice, object.Endpoints, object.Lease}

// obscure are built-in kinds that a namespace's admin may not list, and that no owner with records has.
var obscure = []schema.GroupKind{
	{Kind: "PodTemplate"},
	{Group: "resource.k8s.io", Kind: "ResourceClaim"},
	{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"},
}

// atRisk returns the unlisted kinds of which a step's object may own something that a user would miss.
func atRisk(s *plan.Step) []object.Resource {
	if s.Err != nil || s.Orphan || s.Action != report.Delete && s.Action != report.Replace {
		return nil
	}
	if s.Key.Is(object.Namespace) || s.Key.Is(object.CustomResourceDefinition) {
		return nil // The plan holds these unless it knows all their contents.
	}
	return slices.DeleteFunc(slices.Clone(s.Unlisted), func(r object.Resource) bool {
		kind := r.GroupKind()
		return platform.Builtin().SkipsKind(kind) || slices.Contains(records, kind) || kind == object.ReplicaSet ||
			controllers[s.Key.GroupKind()].keepsRecords && slices.Contains(obscure, kind)
	})
}

// reach returns a step's object, and the dependents that OneByOne deletes itself. What a transient one owns goes with it.
func reach(s *plan.Step) []*object.Object {
	reached, seen := []*object.Object{s.Live}, map[*object.Object]bool{}
	for i := 0; i < len(reached); i++ {
		if i > 0 && isTransient(reached[i]) {
			continue
		}
		for _, o := range s.Dependents {
			if !seen[o] && !isRecord(o) && owns(reached[i], o) {
				seen[o], reached = true, append(reached, o)
			}
		}
	}
	return reached
}

// neededKinds returns the kinds that OneByOne must list and delete.
func neededKinds(s *plan.Step) sets.Set[schema.GroupKind] {
	kinds := sets.New[schema.GroupKind]()
	for i, o := range reach(s) {
		if i > 0 {
			kinds.Insert(o.Key.GroupKind())
		}
		if i == 0 || !isTransient(o) {
			kinds.Insert(controllers[o.Key.GroupKind()].runs)
		}
	}
	return kinds.Delete(schema.GroupKind{})
}

// Undeletable gives, for each namespace, the kinds that OneByOne would have to delete and the user may not.
type Undeletable map[string][]schema.GroupKind

// ReadUndeletable asks nothing for a user who may list all that matters.
func ReadUndeletable(ctx context.Context, p *plan.Plan) (Undeletable, error) {
	denied, asked := Undeletable{}, sets.New[authorizationv1.ResourceAttributes]()
	for _, s := range p.Steps {
		if len(atRisk(s)) == 0 {
			continue
		}
		for kind := range neededKinds(s) {
			resource, _ := p.Catalog.Lookup(kind)
			right := authorizationv1.ResourceAttributes{Verb: "delete", Group: kind.Group, Resource: resource.Plural, Namespace: s.Key.Namespace}
			if asked.Has(right) {
				continue
			}
			asked.Insert(right)
			if allowed, err := p.Client.Allowed(ctx, right); err != nil {
				return nil, fmt.Errorf("ask whether you may delete %s: %w", resource.Name(), err)
			} else if !allowed {
				denied[right.Namespace] = append(denied[right.Namespace], kind)
			}
		}
	}
	return denied, nil
}

// Choose returns the method for a step.
func Choose(s *plan.Step, undeletable Undeletable) Method {
	if len(atRisk(s)) == 0 {
		return Collector
	}
	needed := neededKinds(s)
	if needed.HasAny(undeletable[s.Key.Namespace]...) ||
		slices.ContainsFunc(s.Unlisted, func(r object.Resource) bool { return needed.Has(r.GroupKind()) }) {
		return None
	}
	return OneByOne
}

// Spare has a step carried out by the method OneByOne, and says what that may leave behind.
func Spare(s *plan.Step) {
	likely := slices.DeleteFunc(atRisk(s), func(r object.Resource) bool { return slices.Contains(obscure, r.GroupKind()) })
	switch {
	case len(likely) == 0:
	case slices.ContainsFunc(reach(s), hasOperator):
		s.Record(s.Finding(report.DependentsLeft, "leaves behind whatever it owns among %s, which you may not list", names(likely)).
			Remedyf("have someone who may list those look for what its operator had made, and delete that"))
	default:
		s.Record(report.BeyondRights.Newf("deleted objects leave behind whatever they own among %s, which you may not list", names(likely)))
	}
	s.Orphan, s.OneByOne = true, true
}

// hasOperator reports whether o is a custom resource that may have been given dependents of any kind.
func hasOperator(o *object.Object) bool {
	return !cluster.IsBuiltInGroup(o.Key.Group) && !o.Key.Is(object.ManagedResourceClaim)
}

// Unsaved names what the collector may take after a step, and no backup holds.
func Unsaved(s *plan.Step) string {
	return "what it may own among " + names(atRisk(s)) + ", which you may not list"
}

// NotSaved is the finding for a step that would destroy what its undo backup lacks.
func NotSaved(s *plan.Step, what string) report.Finding {
	return report.DataNotSaved.On(s.Key, "the undo backup of %s cannot hold %s", s.Key.Short(), what).
		Remedyf("save that first, then give %s %s", report.Setting("allow"), report.DataNotSaved)
}

func names(resources []object.Resource) string {
	var names []string
	for _, resource := range resources {
		names = append(names, resource.Name())
	}
	slices.Sort(names)
	return report.Some(names, 3)
}

func owns(owner, o *object.Object) bool {
	return slices.ContainsFunc(o.Owners, func(r metav1.OwnerReference) bool { return r.UID == owner.UID })
}

// isTransient reports whether a controller makes and deletes the object at will, with whatever it owns.
func isTransient(o *object.Object) bool {
	_, recreated := rewrite.RecreatedBy(o)
	owner := o.Controller()
	return recreated || owner != nil && controllers[object.OwnerKind(*owner)].runs == o.Key.GroupKind()
}

// Strays returns the dependents that must not stay behind if OneByOne is cut short.
func Strays(s *plan.Step) []*object.Object {
	return slices.DeleteFunc(slices.Clone(s.Dependents), isRecord)
}

func isRecord(o *object.Object) bool { return slices.Contains(records, o.Key.GroupKind()) }

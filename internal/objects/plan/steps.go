package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
)

// An index finds steps by their keys.
type index map[object.Key]*Step

func (x index) desiredStep(key object.Key) *Step {
	if s := x[key]; s != nil && s.Desired != nil {
		return s
	}
	return nil
}

func (x index) desiredSteps(keys []object.Key) []*Step {
	var steps []*Step
	for _, key := range keys {
		if s := x.desiredStep(key); s != nil {
			steps = append(steps, s)
		}
	}
	return steps
}

func (x index) definitionOf(r object.Resource) *Step {
	return x.desiredStep(object.NewKey(object.CustomResourceDefinition, false, r.Name()))
}

func (x index) apiServiceOf(o *object.Object) *Step {
	return x.desiredStep(object.NewKey(object.APIService, false, o.Version()+"."+o.Key.Group))
}

// A stepSet is the steps of a plan that is being made, with the tables that tell what their objects are.
type stepSet struct {
	// all are the writes, then the removals.
	all, writes, removals []*Step
	byKey                 index
	// outside are the owners of desired objects for which the plan has no step.
	outside   index
	relations *relation.Table
	// catalog is what the cluster serves, and future what it will once the desired definitions are in place.
	catalog, future *object.Catalog
}

// newStepSet makes a step for each desired object and each removal, and refuses the kinds that will not be served.
func newStepSet(input Input, catalog *object.Catalog, relations *relation.Table, clusterName string) (*stepSet, error) {
	set := &stepSet{byKey: index{}, outside: index{}, relations: relations, catalog: catalog}
	add := func(s *Step) *Step {
		_, s.Workload = relations.PodSpecPath(s.Key.GroupKind())
		set.all, set.byKey[s.Key] = append(set.all, s), s
		return s
	}
	objects := make([]*object.Object, len(input.Desired))
	for i, desired := range input.Desired {
		objects[i] = desired.Object
		set.writes = append(set.writes, add(&Step{Key: desired.Object.Key, Desired: &input.Desired[i], Action: report.Create}))
	}
	set.future = catalog.WithDefinitions(objects)
	for i, removal := range input.Removals {
		if set.byKey[removal.Key] != nil {
			continue
		}
		s := add(&Step{Key: removal.Key, removal: &input.Removals[i], Action: report.Delete, Reason: removal.Reason})
		set.removals = append(set.removals, s)
		var served bool
		// A kind that is not served has no objects, unless discovery merely failed.
		if s.Resource, served = catalog.Lookup(s.Key.GroupKind()); !served {
			s.Err = catalog.GroupError(s.Key.Group)
		}
	}
	problems := map[string]error{}
	for _, s := range set.writes {
		for _, reference := range s.Desired.Owners {
			s.Owners = append(s.Owners, Owner{reference, set.ownerStep(reference, s.Key.Namespace)})
		}
		if s.Resource, s.Err = set.resolve(s.Desired.Object, input.Aggregated, clusterName); s.Err != nil {
			s.Reason, s.Unstarted = "its kind is not served", true
			problems[s.Err.Error()] = s.Err
		}
	}
	var all []error
	for _, text := range slices.Sorted(maps.Keys(problems)) {
		all = append(all, problems[text])
	}
	return set, report.Refuse(errors.Join(all...))
}

func (set *stepSet) resolve(o *object.Object, aggregated []object.Resource, clusterName string) (object.Resource, error) {
	kind, version := o.Key.GroupKind(), o.Version()
	served, isServed := set.catalog.Lookup(kind)
	if isServed && served.Serves(version) {
		return served.At(version), nil
	}
	if future, ok := set.future.Lookup(kind); ok && future.Serves(version) {
		if definition := set.byKey.definitionOf(future); definition != nil && (!isServed || definition.Desired.Policy != Leave) {
			return future.At(version), nil
		}
	}
	if i := slices.IndexFunc(aggregated, func(r object.Resource) bool { return r.GroupKind() == kind }); i >= 0 && set.byKey.apiServiceOf(o) != nil {
		return aggregated[i].At(version), nil
	}
	switch {
	case set.catalog.GroupError(kind.Group) != nil:
		return served, fmt.Errorf("the API group %s does not answer (%w); repair its APIService first",
			kind.Group, set.catalog.GroupError(kind.Group))
	case isServed:
		return served, fmt.Errorf("cluster %s does not serve %s at %s, only at %s; convert these objects or leave them out",
			clusterName, kind.Kind, o.APIVersion, strings.Join(served.Versions, ", "))
	}
	var kinds []string
	for _, r := range set.future.Resources() {
		kinds = append(kinds, r.Kind)
	}
	remedy := "install its CustomResourceDefinition"
	if cluster.IsBuiltInGroup(kind.Group) {
		remedy = "use a version of Kubernetes that does,"
	}
	return served, fmt.Errorf("cluster %s does not serve the kind %s of %s; %s or leave these objects out%s",
		clusterName, kind.Kind, o.APIVersion, remedy, report.DidYouMean(kind.Kind, slices.DeleteFunc(kinds, func(k string) bool { return k == kind.Kind })))
}

// unread returns the objects to read, each with the kind and the version to read it as.
func (set *stepSet) unread() map[object.Key]object.Resource {
	wanted := map[object.Key]object.Resource{}
	for _, s := range slices.AppendSeq(slices.Clone(set.all), maps.Values(set.outside)) {
		served, ok := set.catalog.Lookup(s.Key.GroupKind())
		switch {
		case s.Err != nil || !ok || s.Desired != nil && s.Desired.Verified != nil:
		case served.Serves(s.Resource.Version):
			wanted[s.Key] = s.Resource
		default:
			wanted[s.Key] = s.Resource.At(served.Version)
		}
	}
	return wanted
}

// observe gives the steps their live objects. A desired one that is being deleted, or whose namespace is, counts as absent.
func (set *stepSet) observe(live map[object.Key]cluster.Found) {
	for _, s := range slices.AppendSeq(slices.Clone(set.all), maps.Values(set.outside)) {
		if _, served := set.catalog.Lookup(s.Key.GroupKind()); served && s.Err == nil && s.Desired != nil && s.Desired.Verified != nil {
			s.setLive(cluster.Found{Object: s.Desired.Verified})
		} else {
			s.setLive(live[s.Key])
		}
	}
	terminating := func(s *Step) bool { return s != nil && s.Live != nil && s.Live.Terminating }
	leaving := slices.DeleteFunc(slices.Clone(set.writes), func(s *Step) bool {
		return s.Live == nil || !terminating(s) && !terminating(set.byKey[object.NamespaceKey(s.Key.Namespace)])
	})
	for _, s := range leaving {
		s.Leaving, s.Live, s.UID = s.Live.UID, nil, ""
	}
}

func (s *Step) setLive(found cluster.Found) {
	s.Live = found.Object
	if found.Err != nil {
		s.Reason, s.Err = "cannot be read", found.Err
	}
	if s.Live != nil {
		s.UID, s.ResourceVersion, s.Generation = s.Live.UID, s.Live.ResourceVersion(), s.Live.Generation()
	}
}

func keysOf(steps []*Step) []object.Key {
	keys := make([]object.Key, len(steps))
	for i, s := range steps {
		keys[i] = s.Key
	}
	return keys
}

// decideRemovals calls off those whose object is gone, is another, or is to be kept.
func (set *stepSet) decideRemovals() {
	if len(set.removals) == 0 {
		return
	}
	desired := make(map[types.UID]object.Key, len(set.writes))
	for _, s := range set.writes {
		desired[s.UID] = s.Key
	}
	for _, s := range set.removals {
		switch alias, isDesired := desired[s.UID]; {
		case s.Err != nil:
		case s.Live == nil:
			s.set(report.Skip, "is gone already")
		case s.removal.UID != "" && s.Live.UID != s.removal.UID:
			s.set(report.Skip, "is another object of the same name")
			s.Record(s.Finding(report.ObjectRecreated, "was deleted and made again by someone else, so it is left alone"))
		case s.removal.Hold != "":
			s.hold(errors.New(s.removal.Hold), s.removal.Expected)
		case isDesired && s.UID != "": // Two API groups may serve one kind.
			s.set(report.Skip, "is the same object as %s", alias)
		}
	}
}

// doomed returns the steps that delete or replace their object.
func (set *stepSet) doomed() []*Step {
	return slices.DeleteFunc(slices.Clone(set.all), func(s *Step) bool { return s.Err != nil || !s.destroys() })
}

package draft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/objects/deployer"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/objects/rewrite"
)

// Input is what a draft is made from.
type Input struct {
	// Objects are as their API server sent them, and Catalog is what that served.
	Objects []*object.Object
	Catalog *object.Catalog
	// Namespaces describe those whose own objects are not among Objects.
	Namespaces []scope.Namespace
	// Unselected are further namespaces of the source, which a mapping may name.
	Unselected []string
	// Definitions are the target's, of the source's custom kinds.
	Definitions map[schema.GroupKind]*object.Object
	Policy      plan.Policy
	// Update names objects, by their keys in the target, that are updated whatever Policy says.
	Update map[object.Key]bool
	// Undoes says that the source is an undo backup.
	Undoes bool
}

// Make cleans, maps and patches every object. Its errors are refusals.
func Make(route Route, in Input) (*Draft, report.Findings, error) {
	aliases, err := in.resolveAliases(route)
	if err != nil {
		return nil, nil, report.Refuse(err)
	}
	objects, err := in.withNamespaces(route.Mappings)
	if err != nil {
		return nil, nil, err
	}
	route.Mappings = in.preparePatches(route.Mappings)
	d := &Draft{Route: route, byKey: map[object.Key]*Item{}}
	items, errs := make([]*Item, len(objects)), make([]error, len(objects))
	var converting errgroup.Group
	converting.SetLimit(runtime.GOMAXPROCS(0))
	for i, o := range objects {
		converting.Go(func() error {
			items[i] = &Item{Source: o, Skip: cmp.Or(aliases[o.Key], rewrite.NotRestored(o, d.Platforms))}
			errs[i] = d.convert(items[i], in)
			return nil
		})
	}
	_ = converting.Wait() // errs has every failure.
	if err := d.index(items, errs); err != nil {
		return nil, nil, report.Refuse(err)
	}
	findings, err := checkPatchesMatch(d.Mappings.Patches, items)
	return d, findings, err
}

// resolveAliases returns why each object that is there under another kind too is skipped.
// An alias that is there alone becomes its original, if it can.
func (in *Input) resolveAliases(route Route) (skips map[object.Key]string, err error) {
	skips = map[object.Key]string{}
	for alias, original := range rewrite.Aliases(in.Objects, route.Catalog) {
		skips[alias] = "is the same object as " + route.Mappings.Key(original).String()
	}
	in.Objects = slices.Clone(in.Objects)
	for i, o := range in.Objects {
		if skips[o.Key] == "" && err == nil {
			in.Objects[i], err = route.Platforms.Convert(o, route.Catalog)
		}
	}
	return skips, err
}

// withNamespaces returns the source's objects, and one for each namespace that they lie in and lack.
func (in Input) withNamespaces(mappings rewrite.Mappings) ([]*object.Object, error) {
	objects := slices.Clone(in.Objects)
	slices.SortFunc(objects, func(a, b *object.Object) int { return a.Key.Compare(b.Key) })
	present := map[string]bool{"": true}
	for _, o := range objects {
		if o.Key.Is(object.Namespace) {
			present[o.Key.Name] = true
		}
	}
	for _, o := range in.Objects {
		name := o.Key.Namespace
		if present[name] {
			continue
		}
		present[name] = true
		namespace := scope.Namespace{Name: name}
		if i := slices.IndexFunc(in.Namespaces, func(n scope.Namespace) bool { return n.Name == name }); i >= 0 {
			namespace = in.Namespaces[i]
		}
		made, err := namespace.Object()
		if err != nil {
			return nil, err
		}
		objects = append(objects, made)
	}
	return objects, in.checkMappings(mappings, present)
}

func (in Input) checkMappings(mappings rewrite.Mappings, present map[string]bool) error {
	for _, namespace := range in.Namespaces {
		present[namespace.Name] = true
	}
	for _, from := range slices.Sorted(maps.Keys(mappings.NamespaceMappings)) {
		if !present[from] && !slices.Contains(in.Unselected, from) {
			return report.Refusef("the namespace mappings name %q, and nothing of that namespace is to be restored%s",
				from, report.DidYouMean(from, slices.Collect(maps.Keys(present))))
		}
	}
	return report.Refuse(mappings.Validate())
}

func (d *Draft) convert(it *Item, in Input) error {
	it.Key = d.Mappings.Key(it.Source.Key)
	if _, mapped := d.Mappings.StorageClassMappings[it.Key.Name]; mapped && it.Key.Is(object.StorageClass) {
		it.Skip = "is mapped to another class"
	}
	if it.Skip != "" {
		return nil
	}
	o, err := Clean(it.Source)
	if err != nil {
		return err
	}
	it.Object, it.Patched, err = d.Mappings.Apply(o, d.Relations)
	if _, recreated := rewrite.RecreatedBy(it.Source); err != nil && recreated {
		// A target that means a workload often matches its pods and revisions too.
		it.Object, _, err = d.Mappings.WithoutPatches().Apply(o, d.Relations)
	}
	if err != nil {
		return err
	}
	if err := d.dropAssigned(it, o); err != nil {
		return err
	}
	it.Key = it.Object.Key
	running, _ := quiesce.Original(it.Source) // Clean has read its record.
	it.Policy, it.Owners, it.Managers = in.Policy, it.Source.Owners, running.Managers()
	if in.Update[it.Key] {
		it.Policy = plan.Update
	}
	// To undo a replacement takes another one.
	it.ReplaceIfInvalid = in.Undoes
	it.Protect, it.Merge = func(live *object.Object) string { return d.protect(it, live) }, d.mergerFor(it)
	it.Tolerate = func(live *object.Object, changes []string) string { return d.tolerate(it, live, changes) }
	d.checkFields(it)
	return d.carryStatus(it, o)
}

// carryStatus keeps a custom resource's status, which may be all that tells its
// operator not to start from scratch. davit's own kinds find theirs again.
func (d *Draft) carryStatus(it *Item, unmapped *object.Object) error {
	stored := it.Source.Get("status")
	if cluster.IsBuiltInGroup(it.Key.Group) || it.Key.Group == v1alpha1.GroupVersion.Group || !stored.IsObject() ||
		len(stored.Map()) == 0 || d.Platforms.DropsStatus(it.Source) {
		return nil
	}
	it.Status = &rewrite.Status{Raw: []byte(stored.Raw)}
	// The operator has not seen a spec that a mapping or a patch has changed.
	if reflect.DeepEqual(it.Object.Get("spec").Value(), unmapped.Get("spec").Value()) && it.Source.Annotation(quiesce.Annotation) == "" {
		it.Status.Generation = it.Source.Generation()
	}
	if resource, _ := d.Catalog.Lookup(it.Key.GroupKind()); resource.Has("status") {
		return nil
	}
	status, err := it.Status.At(1)
	if err != nil {
		return err
	}
	return it.Edit(func(u *unstructured.Unstructured) { u.Object["status"] = status })
}

// index files the items by their keys in the target, which mappings can make collide.
func (d *Draft) index(items []*Item, errs []error) error {
	var problems []error
	for i, it := range items {
		first, taken := d.byKey[it.Key]
		switch {
		case errs[i] != nil:
			problems = append(problems, fmt.Errorf("%s: %w", it.Source.Key.Short(), errs[i]))
		case !taken:
			d.byKey[it.Key], d.Items = it, append(d.Items, it)
			if deployer.Is(it.Key) {
				d.deployers = append(d.deployers, it.Source.Key)
			}
		case it.Skip == "" && !it.Key.Is(object.Namespace) && !rewrite.IsDefaultAccount(it.Key):
			problems = append(problems, fmt.Errorf("%s and %s would both become %s; change the mappings, or leave one out",
				first.Source.Key.Short(), it.Source.Key.Short(), it.Key.Short()))
		}
	}
	return errors.Join(problems[:min(len(problems), 10)]...)
}

package declared

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// place gives the manifest its final kind and namespace, and prepares it for an apply.
// An alias such as a Project becomes its original, so that it meets the guards of that.
func (m *Manifest) place(set Set, appNamespace string) error {
	o, err := set.Platforms.Convert(m.Object, set.Future)
	if err != nil {
		return err
	}
	resource, ok := set.Future.Lookup(o.Key.GroupKind())
	if !ok || !resource.Serves(o.Version()) {
		return notServed(o, set.Future)
	}
	o, err = o.InNamespace(resource.Namespaced, appNamespace)
	for _, step := range preparations {
		if err == nil && step.applies(o, resource) {
			o, err = o.Edit(step.edit)
		}
	}
	if err == nil {
		m.Object = o
	}
	return err
}

func notServed(o *object.Object, catalog *object.Catalog) error {
	if err := catalog.GroupError(o.Key.Group); err != nil {
		return fmt.Errorf("the cluster cannot say whether it has %s: %w; repair that API first", o.APIVersion, err)
	}
	var kinds []string
	for _, r := range catalog.Resources() {
		if r.Kind == o.Key.Kind {
			return fmt.Errorf("the cluster has no %s in %s; use apiVersion %s, or install its CRD", r.Kind, o.APIVersion, r.APIVersion())
		}
		if r.Group == o.Key.Group {
			kinds = append(kinds, r.Kind)
		}
	}
	hint := cmp.Or(report.DidYouMean(o.Key.Kind, kinds), "; install its CRD, or add that to the app")
	return fmt.Errorf("the cluster has no kind %s in %s%s", o.Key.Kind, o.APIVersion, hint)
}

// serverMetadata is in manifests that were saved from a cluster. An apply
// would refuse it, or take it for a precondition.
var serverMetadata = []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"}

// preparations make a manifest say what the server will store.
var preparations = []struct {
	applies func(*object.Object, object.Resource) bool
	edit    func(*unstructured.Unstructured) error
}{
	{hasServerMetadata, dropServerMetadata},
	{hasStatus, dropStatus},
	{isKeptByHelm, neverPrune},
}

func hasServerMetadata(o *object.Object, _ object.Resource) (found bool) {
	o.Get("metadata").ForEach(func(name, _ gjson.Result) bool {
		found = slices.Contains(serverMetadata, name.Str)
		return !found
	})
	return found
}

func dropServerMetadata(u *unstructured.Unstructured) error {
	for _, name := range serverMetadata {
		unstructured.RemoveNestedField(u.Object, "metadata", name)
	}
	return nil
}

func hasStatus(o *object.Object, r object.Resource) bool {
	return r.Has("status") && o.Get("status").Exists()
}

func dropStatus(u *unstructured.Unstructured) error {
	delete(u.Object, "status")
	return nil
}

func isKeptByHelm(o *object.Object, _ object.Resource) bool {
	return strings.EqualFold(o.Annotation(object.HelmPolicyAnnotation), "keep")
}

func neverPrune(u *unstructured.Unstructured) error {
	return unstructured.SetNestedField(u.Object, "false", "metadata", "annotations", object.PruneAnnotation)
}

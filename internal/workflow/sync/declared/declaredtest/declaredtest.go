// Package declaredtest makes objects and manifests of YAML, for tests that need no cluster.
package declaredtest

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// Catalog has the kinds that the tests use.
var Catalog = object.NewCatalog([]object.Resource{
	kind("", "ConfigMap", true), kind("", "Secret", true), kind("", "Service", true), kind("", "ServiceAccount", true),
	kind("", "Pod", true), kind("", "PersistentVolumeClaim", true), kind("", "Namespace", false),
	kind("apps", "Deployment", true, "scale"), kind("batch", "Job", true),
	kind(object.RoleBinding.Group, "RoleBinding", true), kind("example.com", "Widget", true),
	{Group: "davit.dev", Kind: "Relation", Plural: "relations", Version: "v1alpha1", Versions: []string{"v1alpha1"}},
})

func kind(group, name string, namespaced bool, subresources ...string) object.Resource {
	return object.Resource{
		Group: group, Kind: name, Plural: strings.ToLower(name) + "s", Version: "v1", Versions: []string{"v1"},
		Namespaced: namespaced, Subresources: subresources,
	}
}

func parse(t testing.TB, documents ...string) []manifest.Document {
	t.Helper()
	docs, err := manifest.Parse("app.yaml", []byte(strings.Join(documents, "\n---\n")))
	if err != nil {
		t.Fatal(err)
	}
	return docs
}

// Object returns an object as a server would have it.
func Object(t testing.TB, document string) *object.Object {
	t.Helper()
	o, err := object.Parse(parse(t, document)[0].JSON)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

// List returns manifests that are yet to be placed.
func List(t testing.TB, documents ...string) declared.List {
	t.Helper()
	list, err := declared.Parse(parse(t, documents...), appspec.Spec{Name: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	return list
}

// Set returns the manifests of an app in namespace shop.
func Set(t testing.TB, documents ...string) declared.Set {
	t.Helper()
	set, _, err := declared.Place(List(t, documents...), appspec.Spec{Namespace: "shop"}, false, declared.Cluster{Served: Catalog})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

// Names returns the manifests' names, with spaces between them.
func Names(list declared.List) string {
	var names []string
	for _, m := range list {
		names = append(names, m.Key.Name)
	}
	return strings.Join(names, " ")
}

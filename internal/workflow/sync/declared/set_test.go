package declared_test

import (
	"slices"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/declared/declaredtest"
)

var plain = declared.Cluster{Served: declaredtest.Catalog}

func TestPlaceChoosesTheNamespace(t *testing.T) {
	for _, c := range []struct {
		kind, written, app string
		chart              bool
		want               string
	}{
		{"ConfigMap", "", "", false, "default"},
		{"ConfigMap", "dev", "", false, "dev"},
		{"ConfigMap", "dev", "shop", false, "shop"},
		{"ConfigMap", "dev", "shop", true, "dev"},
		{"ConfigMap", "", "shop", true, "shop"},
		{"Namespace", "dev", "shop", false, ""},
	} {
		list := declaredtest.List(t, "{apiVersion: v1, kind: "+c.kind+", metadata: {name: a, namespace: '"+c.written+"'}}")
		set, _, err := declared.Place(list, appspec.Spec{Namespace: c.app}, c.chart, plain)
		if err != nil || set.Manifests[0].Key.Namespace != c.want {
			t.Errorf("%+v gives %v, %v", c, set.Manifests.Keys(), err)
		}
	}
}

func TestPlaceRefusesWhatCouldNotAllBeApplied(t *testing.T) {
	hook := func(kind, points string) string {
		return "{apiVersion: v1, kind: " + kind + ", metadata: {name: a, annotations: {helm.sh/hook: '" + points + "'}}}"
	}
	for name, c := range map[string]struct {
		documents []string
		refused   bool
	}{
		"one key twice":             {[]string{hook("Secret", ""), hook("Secret", "")}, true},
		"an object and a hook":      {[]string{hook("Secret", ""), hook("Secret", "pre-install")}, true},
		"hooks of different points": {[]string{hook("Secret", "pre-upgrade"), hook("Secret", "pre-install")}, false},
		"an unserved kind":          {[]string{hook("Such", "")}, true},
		"an unserved test":          {[]string{hook("Such", "test")}, false},
		"a faulty Relation":         {[]string{"{apiVersion: davit.dev/v1alpha1, kind: Relation, metadata: {name: a}, spec: {from: [Widget]}}"}, true},
	} {
		if _, _, err := declared.Place(declaredtest.List(t, c.documents...), appspec.Spec{}, false, plain); report.IsRefusal(err) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func relationTo(kind string) string {
	return `{apiVersion: davit.dev/v1alpha1, kind: Relation, metadata: {name: uses}, spec: {
		from: [Widget.example.com], references: [{path: "spec.uses[]", to: ` + kind + `, name: name, namespace: namespace}]}}`
}

func widget(uses string) string {
	return "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {uses: [" + uses + "]}}"
}

func TestAnAppsOwnRelationTakesThePlaceOfTheClusters(t *testing.T) {
	var inCluster v1alpha1.Relation
	if err := declaredtest.Object(t, relationTo("Secret")).Decode(&inCluster); err != nil {
		t.Fatal(err)
	}
	for want, documents := range map[string][]string{"Secret": {widget("{name: a}")}, "ConfigMap": {widget("{name: a}"), relationTo("ConfigMap")}} {
		set, _, err := declared.Place(declaredtest.List(t, documents...), appspec.Spec{}, false,
			declared.Cluster{Served: declaredtest.Catalog, Relations: []v1alpha1.Relation{inCluster}})
		if err != nil {
			t.Fatal(err)
		}
		got := slices.DeleteFunc(set.Relations.References(set.Manifests[0].Object, set.Future), func(r relation.Reference) bool { return r.To.Name != "a" })
		if len(got) != 1 || got[0].To != (object.Key{Kind: want, Namespace: "default", Name: "a"}) || !got[0].Orders {
			t.Errorf("want a reference to a %s, got %v", want, got)
		}
	}
}

func TestReferencesFollowWhatTheAppsNamespaceHasMoved(t *testing.T) {
	for uses, want := range map[string]string{
		"{name: own, namespace: dev}":                                   `["shop"]`,
		"{name: own, namespace: dev}, {name: other, namespace: shared}": `["shop","shared"]`,
		"{name: other, namespace: dev}":                                 `["dev"]`,
		"{name: own, namespace: dev}, {name: other, namespace: dev}":    `["dev","dev"]`,
	} {
		set := declaredtest.Set(t, widget(uses), relationTo("Secret"), "{apiVersion: v1, kind: Secret, metadata: {name: own, namespace: dev}}")
		if got := set.Manifests[0].Get("spec.uses.#.namespace").Raw; got != want {
			t.Errorf("%s gives %s, want %s", uses, got, want)
		}
	}
}

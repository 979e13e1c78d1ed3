package selection

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/scope"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

// The properties run from a fixed seed, unless -rapid.seed gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

var (
	someNamespaces = list("a", "ab", "b", "c", "d")
	someNames      = list("x", "xy", "y")
	somePlurals    = list("configmaps", "secrets", "widgets.example.com")
	// links lets any object name any other, in both directions, so that there are cycles.
	links = []v1alpha1.Relation{{Spec: v1alpha1.RelationSpec{
		From: list("ConfigMap", "Secret", "Widget.example.com"),
		References: []v1alpha1.Reference{{
			Path: "links[]", Name: "name", Namespace: "namespace", Follow: v1alpha1.FollowBoth,
			ToFields: &v1alpha1.KindFields{Kind: "kind", Group: "group"},
		}},
	}}}
)

func build(key object.Key, labels map[string]string, to ...object.Key) *object.Object {
	var links []map[string]string
	for _, k := range to {
		links = append(links, map[string]string{"group": k.Group, "kind": k.Kind, "namespace": k.Namespace, "name": k.Name})
	}
	r, _ := storedKinds.Lookup(key.GroupKind())
	o, err := object.From(map[string]any{
		"apiVersion": r.APIVersion(), "kind": key.Kind, "links": links,
		"metadata": metav1.ObjectMeta{Name: key.Name, Namespace: key.Namespace, Labels: labels},
	})
	if err != nil {
		panic(err)
	}
	return o
}

func someOf(t *rapid.T, values ...string) []string {
	return rapid.SliceOfN(rapid.SampledFrom(values), 0, 2).Draw(t, "some")
}

func oneOf[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "one") }

func drawSource(t *rapid.T) (source stored) {
	keys := rapid.Custom(func(t *rapid.T) object.Key {
		return storedKinds.Resolve(oneOf(t, somePlurals...))[0].Key(oneOf(t, someNamespaces...), oneOf(t, someNames...))
	})
	labels := func() map[string]string {
		return oneOf[map[string]string](t, nil, nil, map[string]string{"app": "1"}, map[string]string{"app": "1"},
			map[string]string{"app": "2"}, map[string]string{"app": "1", oneOf(t, exclusionLabels...): "true"})
	}
	for _, name := range someNamespaces {
		source = append(source, build(object.NamespaceKey(name), labels()))
	}
	for _, key := range rapid.SliceOfNDistinct(keys, 12, 24, rapid.ID).Draw(t, "keys") {
		source = append(source, build(key, labels(), rapid.SliceOfN(keys, 0, 3).Draw(t, "links")...))
	}
	return source
}

func drawSets(t *rapid.T, least int) (sets []scope.Set) {
	for i := range rapid.IntRange(least, 4).Draw(t, "sets") {
		sets = append(sets, scope.Set{Name: fmt.Sprint("set", i), Selectors: []v1alpha1.ResourceSelector{{
			KindsRegexp: oneOf(t, "", ".", "^secrets$"), ExcludeKinds: someOf(t, "Secret", "configmaps", "Widget"),
			ResourceNames: someOf(t, someNames...), ResourceNameRegexp: oneOf(t, "", "^x"),
			ExcludeResourceNameRegexp: oneOf(t, "", "y$"), Namespaces: someOf(t, someNamespaces...),
		}}})
	}
	return sets
}

func run(t *rapid.T, source Source, rules scope.Rules) *Result {
	rules.Relations = links
	result, err := Select(t.Context(), source, rules, Options{AllowEmpty: true})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// account is all of a result that a backup stores.
func account(t *rapid.T, r *Result) []string {
	rules, err := json.Marshal(r.Rules)
	if err != nil {
		t.Fatal(err)
	}
	lines := append(list(string(rules), fmt.Sprint(r.Namespaces)), r.Findings.Lines()...)
	for _, m := range r.Members {
		lines = append(lines, m.Key.String()+" "+m.Reason)
	}
	return lines
}

func TestUnionOfSetsIgnoresOrderAndRepetition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, sets := drawSource(t), drawSets(t, 1)
		union := run(t, source, scope.Rules{Sets: sets})
		shuffled := rapid.Permutation(slices.Concat(sets, sets[:1], sets[1:])).Draw(t, "order")
		reordered := rapid.Permutation(source).Draw(t, "arrival")
		if diff := cmp.Diff(account(t, union), account(t, run(t, reordered, scope.Rules{Sets: shuffled}))); diff != "" {
			t.Fatal(diff)
		}
		picked := func(r *Result, into map[object.Key]bool) map[object.Key]bool {
			for _, m := range r.Members {
				if !m.Related() {
					into[m.Key] = true
				}
			}
			return into
		}
		each := map[object.Key]bool{}
		for _, set := range sets {
			picked(run(t, source, scope.Rules{Sets: []scope.Set{set}}), each)
		}
		if together := picked(union, map[object.Key]bool{}); !maps.Equal(each, together) {
			t.Fatalf("the sets pick %v one by one, and %v together", each, together)
		}
	})
}

func TestNoExcludedObjectIsEverSelected(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := drawSource(t)
		f := scope.Filter{
			IncludeNamespaces: someOf(t, "a*", "b", "*"), ExcludeNamespaces: someOf(t, someNamespaces...),
			IncludeResources: someOf(t, somePlurals...), ExcludeResources: someOf(t, append(list("namespaces"), somePlurals...)...),
			IncludeNames: someOf(t, someNames...), ExcludeNames: someOf(t, "y", "b", "z"),
			Selector: oneOf(t, "", "app=1"), IncludeClusterResources: oneOf(t, nil, new(true), new(false)),
		}
		labelled := func(key object.Key) bool {
			return slices.ContainsFunc(source, func(o *object.Object) bool {
				return o.Key == key && strings.Contains(string(o.Raw), "exclude-from-backup")
			})
		}
		for _, key := range run(t, source, scope.Rules{Filter: f, Sets: drawSets(t, 0)}).Keys() {
			r, _ := storedKinds.Lookup(key.GroupKind())
			home := key.Namespace
			if key.Is(object.Namespace) {
				home = key.Name
			}
			included := func(entry string) bool {
				return entry == home || entry == "*" || entry == "a*" && strings.HasPrefix(home, "a")
			}
			for why, broken := range map[string]bool{
				"its label":            labelled(key) || labelled(object.NamespaceKey(home)),
				"its name":             slices.Contains(f.ExcludeNames, key.Name),
				"its kind":             slices.Contains(f.ExcludeResources, r.Name()),
				"the included kinds":   len(f.IncludeResources) > 0 && !slices.Contains(f.IncludeResources, r.Name()) && !key.Is(object.Namespace),
				"its namespace":        slices.Contains(f.ExcludeNamespaces, home),
				"the named namespaces": home != "" && len(f.IncludeNamespaces) > 0 && !slices.ContainsFunc(f.IncludeNamespaces, included),
				"its scope":            key.Namespace == "" && f.IncludeClusterResources != nil && !*f.IncludeClusterResources,
			} {
				if broken {
					t.Fatalf("%s was selected in spite of %s", key, why)
				}
			}
		}
	})
}

func TestCostIsLinearInALongCycle(t *testing.T) {
	const n = 500
	key := func(i int) object.Key { return object.NewKey(object.Secret, true, fmt.Sprint("s", i%n), "a") }
	objects := stored{build(object.NamespaceKey("a"), nil)}
	for i := range n {
		objects = append(objects, build(key(i), nil, key(i+1)))
	}
	source := count(objects)
	got := mustSelect(t, source, scope.Rules{Filter: scope.Filter{IncludeNames: list("s0")}, Relations: links})
	if len(got.Members) != n+1 || source.gets >= n || len(source.lists["secrets"]) != 1 {
		t.Errorf("%d members from %d gets and the lists %v", len(got.Members), source.gets, source.lists)
	}
}

func TestManyRelatedObjectsOfOneKindAreListedNotFetched(t *testing.T) {
	objects := stored{build(object.NamespaceKey("a"), nil)}
	var widgets []object.Key
	for i := range 2 * fewObjects {
		widgets = append(widgets, object.Key{Group: "example.com", Kind: "Widget", Name: fmt.Sprint("w", i)})
		objects = append(objects, build(widgets[i], nil))
	}
	source := count(append(objects, build(object.NewKey(object.Secret, true, "s", "a"), nil, widgets[1:]...)))
	forwards := v1alpha1.Relation{Spec: v1alpha1.RelationSpec{
		From: list("Secret"), References: []v1alpha1.Reference{{To: "Widget.example.com", Name: "links[].name"}},
	}}
	rules := scope.Rules{Filter: scope.Filter{IncludeNamespaces: list("a")}, Relations: []v1alpha1.Relation{forwards}}
	mustSelect(t, source, rules).has("Widget w1").lacks("Widget w0")
	if source.gets > 0 {
		t.Errorf("%d gets", source.gets)
	}
	if got := mustSelect(t, unlistable{source, "Widget"}, rules).has("Widget w1"); len(got.gaps()) > 0 {
		t.Errorf("all were read by name, and yet: %q", got.gaps())
	}
	rules.Filter.ExcludeResources = list("widgets")
	if got := mustSelect(t, source, rules); len(got.Findings) != mostNotesOfAKind+1 {
		t.Errorf("%d notes of one kind", len(got.Findings))
	}
}

package object

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func parse(t *testing.T, kind, metadata, rest string) *Object {
	t.Helper()
	o, err := Parse([]byte(`{"apiVersion":"v1","kind":"` + kind + `","metadata":{"name":"a:b"` + metadata + `}` + rest + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestInNamespaceGivesOneKeyInBothKeyAndJSON(t *testing.T) {
	for _, c := range []struct {
		namespaced          bool
		app, manifest, want string
	}{
		{false, "app", "own", ""},
		{true, "app", "own", "app"},
		{true, "", "own", "own"},
		{true, "", "", "default"},
	} {
		o, err := parse(t, "Thing", `,"namespace":"`+c.manifest+`"`, "").InNamespace(c.namespaced, c.app)
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := ParseKey(o.Key.String())
		if err != nil || parsed != o.Key || o.Key.String() != ":Thing:"+c.want+":a:b" || o.Get("metadata.namespace").Str != c.want {
			t.Errorf("%+v: got %v in %s (%v)", c, o.Key, o.Raw, err)
		}
	}
}

func TestEditKeepsLargeIntegers(t *testing.T) {
	o, err := parse(t, "Thing", "", `,"n":9007199254740993`).Edit(func(*unstructured.Unstructured) error { return nil })
	if err != nil || o.Get("n").Raw != "9007199254740993" {
		t.Errorf("got %s, %v", o.Raw, err)
	}
}

func TestChangedFields(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`,"spec":{"a":1,"b":[{"c":1}]}`, `,"spec":{"a":2,"b":[{"c":2}],"d":true}`, "spec.a spec.b.0.c spec.d"},
		{`,"list":[1]`, `,"list":[1,2]`, "list"},
		{`,"list":[],"data":{}`, ``, ""},
		{`,"spec":{"selector":{}}`, `,"spec":{}`, "spec.selector"},
		{`,"spec":{"a":{"b":1}}`, `,"spec":{"a":"text"}`, "spec.a"},
	} {
		before, _ := parse(t, "Thing", "", c.before).Unstructured()
		after, _ := parse(t, "Thing", "", c.after).Unstructured()
		if got := ChangedFields(before, after); !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("%s to %s: got %q, want %q", c.before, c.after, got, c.want)
		}
	}
}

func TestTextDiffShowsWhichSecretChangedAndNoValue(t *testing.T) {
	before := parse(t, "Secret", `,"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"VALUE0"}`, `,"data":{"same":"VALUE1","changed":"VALUE2"}`)
	after := parse(t, "Secret", "", `,"data":{"same":"VALUE1","changed":"VALUE3"},"stringData":{"new":"VALUE4"}`)
	for _, pair := range [][2]*Object{{before, after}, {nil, after}, {before, nil}} {
		diff, err := TextDiff("a", "b", pair[0], pair[1])
		if err != nil || strings.Contains(diff, "VALUE") || !strings.Contains(diff, "  changed: ") {
			t.Errorf("got %s, %v", diff, err)
		}
	}
}

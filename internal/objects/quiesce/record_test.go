package quiesce

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"davit.dev/davit/internal/model/object"
)

func annotated(t *testing.T, kind, record, spec string) *object.Object {
	t.Helper()
	o, err := object.Parse(fmt.Appendf(nil, `{"apiVersion":"apps/v1","kind":%q,"metadata":{"name":"a","namespace":"n",
		"annotations":{%q:%q}},"spec":%s}`, kind, Annotation, record, spec))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestOriginal(t *testing.T) {
	const scaled = `{"version":1,"kind":"Deployment","by":"x","fields":[{"path":["replicas"],"stopped":0,"was":3}]}`
	const selected = `{"version":1,"kind":"DaemonSet","by":"x","fields":[{"path":["s","nodeSelector","a.b/c"],"stopped":"true"}]}`
	for name, c := range map[string]struct{ kind, record, spec, want string }{
		"stopped":               {"Deployment", scaled, `{"replicas":0}`, `{"replicas":3}`},
		"scaled since":          {"Deployment", scaled, `{"replicas":5}`, `{"replicas":5}`},
		"a Deployment's record": {"ReplicaSet", scaled, `{"replicas":0}`, `{"replicas":0}`},
		"a field that was not":  {"DaemonSet", selected, `{"s":{"nodeSelector":{"a.b/c":"true"},"x":1}}`, `{"s":{"x":1}}`},
	} {
		o, err := Original(annotated(t, c.kind, c.record, c.spec))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := o.Get("spec").Raw; got != c.want || o.Get("metadata.annotations").Exists() {
			t.Errorf("%s: got %s, want the spec %s and no annotation", name, o.Raw, c.want)
		}
	}
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	for record, want := range map[string]string{`{"version":2,"fields":7}`: "upgrade davit", "three": "damaged"} {
		if _, err := Original(annotated(t, "Deployment", record, "{}")); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", record, err, want)
		}
	}
}

func TestAStoppedControllerAwaitsTheClaimsOfEveryRun(t *testing.T) {
	const stopped = `{"version":1,"kind":"Deployment","by":"restore/1","awaited":{"a":["old"]},
		"fields":[{"path":["replicas"],"stopped":0,"was":3}]}`
	old, fresh := object.ClaimKey("a", "old"), object.ClaimKey("b", "new")
	for name, c := range map[string]struct {
		inherits, spec string
		want           []object.Key
	}{
		"an heir":         {"restore", `{"replicas":0}`, []object.Key{old, fresh}},
		"another job":     {"", `{"replicas":0}`, []object.Key{old}},
		"started by hand": {"restore", `{"replicas":2}`, []object.Key{fresh}},
	} {
		o := annotated(t, "Deployment", stopped, c.spec)
		p := &Plan{request: Request{Holder: "restore/2", Inherits: c.inherits, Awaited: []object.Key{fresh}}}
		patch, err := p.stopPatch(t.Context(), o)
		if err == nil && patch != nil {
			if patch, err = jsonpatch.MergePatch(o.Raw, patch); err == nil {
				o, err = object.Parse(patch)
			}
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got := AwaitedBy(o); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestADatabaseIsStoppedByItsAnnotation(t *testing.T) {
	for _, annotations := range []string{``, `,"annotations":{"cnpg.io/hibernation":"off"}`} {
		o, err := object.Parse([]byte(`{"apiVersion":"postgresql.cnpg.io/v1","kind":"Cluster",
			"metadata":{"name":"db","namespace":"n"` + annotations + `},"spec":{"instances":2}}`))
		if err != nil {
			t.Fatal(err)
		}
		stopped, err := StoppedForm(t.Context(), nil, nil, "x", o)
		if err != nil || stopped.Annotation("cnpg.io/hibernation") != "on" || stopped.Get("spec.instances").Int() != 2 {
			t.Fatalf("got %v, %v", stopped, err)
		}
		if back, err := Original(stopped); err != nil || back.Get("metadata.annotations").Raw != o.Get("metadata.annotations").Raw {
			t.Errorf("got back %v, %v", back, err)
		}
	}
}

func TestIsStopped(t *testing.T) {
	for _, c := range []struct {
		spec, stopped string
		want          bool
	}{
		{`{}`, `"true"`, false},
		{`{}`, ``, true},
		{`{"x":{}}`, ``, false},
		{`{"x":{"a":1,"b":[null]}}`, `{"b":[null],"a":1}`, true},
		{`{"x":1}`, `0`, false},
	} {
		if got := set(c.stopped, "x").isStopped(annotated(t, "Deployment", "", c.spec)); got != c.want {
			t.Errorf("%s stopped at %q: got %v", c.spec, c.stopped, got)
		}
	}
}

package inert

import (
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func in(namespace string, o *object.Object) *object.Object {
	return must(o.InNamespace(true, namespace))
}

// copyTo restores o into a namespace. Without classes, it is not beside its source.
func copyTo(t *testing.T, namespace string, o *object.Object, classes []Class, activated ...Class) (*object.Object, Held) {
	t.Helper()
	copied, held, err := Copy{Original: o, Desired: in(namespace, o), Activated: activated}.Hold(classes)
	if err != nil {
		t.Fatal(err)
	}
	return copied, held
}

func wantSame(t *testing.T, what string, got, want *object.Object) {
	t.Helper()
	if !reflect.DeepEqual(got.Get("@this").Value(), want.Get("@this").Value()) {
		t.Errorf("%s:\n got %s\nwant %s", what, got.Raw, want.Raw)
	}
}

func TestACopyOfACopy(t *testing.T) {
	for kind, body := range map[string]string{
		"Ingress.networking.k8s.io":           "rules: [{host: a.io}, {http: {}}], tls: [{hosts: [a.io, b.io]}], defaultBackend: {service: {name: s}}",
		"HTTPRoute.gateway.networking.k8s.io": "rules: []",
		"IngressRoute.traefik.io":             `routes: [{match: 'Host("a.io")'}]`,
		"CronJob.batch":                       "suspend: false",
		"Job.batch":                           "parallelism: 1",
		"Service": "metallb.io/loadBalancerIPs: 192.0.2.1 | type: ClusterIP, externalIPs: [192.0.2.2], externalTrafficPolicy: Local, " +
			"ports: [{port: 1}, {port: 2, nodePort: 30002}, {port: 3, nodePort: 30003}]",
	} {
		t.Run(kind, func(t *testing.T) {
			original := in("shop", parse(t, kind, body))
			clone, _ := copyTo(t, "first", original, Classes())

			direct, _ := copyTo(t, "second", original, Classes())
			second, _ := copyTo(t, "second", clone, Classes())
			wantSame(t, "cloned again", second, direct)

			for _, classes := range [][]Class{nil, Classes()} {
				home, held := copyTo(t, "shop", second, classes)
				wantSame(t, "mapped back", home, original)
				activated, _ := copyTo(t, "third", second, classes, Classes()...)
				wantSame(t, "activated", activated, in("third", original))
				if len(held) > 0 {
					t.Errorf("at home it holds %v", held)
				}
			}

			moved, held := copyTo(t, "elsewhere", clone, nil)
			if wantSame(t, "moved", moved, in("elsewhere", clone)); len(held) == 0 || !Concerns(clone, nil) {
				t.Error("nothing tells that the moved copy is held")
			}
		})
	}
}

func TestWhatTheUserGaveACopyIsItsOwn(t *testing.T) {
	clone, _ := copyTo(t, "first", in("shop", parse(t, "HTTPRoute.gateway.networking.k8s.io", "hostnames: [a.io]")), Classes())
	clone = must(clone.Edit(func(u *unstructured.Unstructured) error {
		return unstructured.SetNestedStringSlice(u.Object, []string{"own.io", "a.io.first.invalid"}, "spec", "hostnames")
	}))
	if home, _ := copyTo(t, "shop", clone, Classes()); home.Get("spec.hostnames").Raw != `["own.io.shop.invalid","a.io"]` {
		t.Errorf("mapped back: %s", home.Raw)
	}
}

func TestAScheduleIsNotReleasedByItsNamespaceAlone(t *testing.T) {
	clone, _ := copyTo(t, "first", in("shop", parse(t, "Schedule.davit.dev", "davit.dev/continues: x | suspend: false")), Classes())
	if home, held := copyTo(t, "shop", clone, []Class{Schedules}); !home.Get("spec.suspend").Bool() || held[Schedules] == nil {
		t.Errorf("mapped back: %s", home.Raw)
	}
	if taken, _ := copyTo(t, "shop", clone, nil, Schedules); taken.Get("spec.suspend").Bool() || strings.Contains(string(taken.Raw), "continues") {
		t.Errorf("activated: %s", taken.Raw)
	}
}

func edited(o *object.Object, value any, path ...string) *object.Object {
	return must(o.Edit(func(u *unstructured.Unstructured) error { return unstructured.SetNestedField(u.Object, value, path...) }))
}

func TestANodePortReturnsToItsOwnPort(t *testing.T) {
	clone, _ := copyTo(t, "first", in("shop", parse(t, "Service", "ports: [{port: 80, nodePort: 31777}]")), Classes())
	clone = edited(clone, []any{map[string]any{"port": int64(90)}, map[string]any{"port": int64(80)}}, "spec", "ports")
	if home, _ := copyTo(t, "shop", clone, Classes()); home.Get("spec.ports").Raw != `[{"port":90},{"nodePort":31777,"port":80}]` {
		t.Errorf("mapped back: %s", home.Raw)
	}
}

func TestAMarkReleasesOnlyWhatTheTableHolds(t *testing.T) {
	for name, mark := range map[string]string{
		"another field":      `{"class": "addresses", "from": "shop", "field": ["spec", "externalName"], "was": "a.io"}`,
		"all metadata":       `{"class": "addresses", "from": "shop", "field": ["metadata", "annotations"], "was": 1}`,
		"another kind's":     `{"class": "jobs", "from": "shop", "field": ["spec", "suspend"], "was": true}`,
		"another class":      `{"class": "jobs", "from": "shop", "field": ["spec", "loadBalancerIP"], "was": "192.0.2.1"}`,
		"of its own address": `{"class": "addresses", "from": "copy", "field": ["spec", "loadBalancerIP"], "was": "192.0.2.1"}`,
	} {
		plain := parse(t, "Service", "type: LoadBalancer")
		restored, _ := copyTo(t, "shop", edited(plain, "["+mark+"]", "metadata", "annotations", Annotation), nil, Classes()...)
		wantSame(t, name, restored, in("shop", plain))
	}
}

// The restore of a whole cluster takes its Schedules over, and must not start those of a clone in it.
func TestACopyThatKeepsItsNamespaceComesBackAsItWas(t *testing.T) {
	clone, _ := copyTo(t, "first", in("shop", parse(t, "Schedule.davit.dev", "suspend: false")), Classes())
	for _, o := range []*object.Object{clone, edited(clone, "not a mark", "metadata", "annotations", Annotation)} {
		restored, held := copyTo(t, "first", o, nil, Classes()...)
		if wantSame(t, "restored", restored, o); len(held) > 0 {
			t.Errorf("it holds %v", held)
		}
	}
	record := cloneRelease("first", activeRevision())[0]
	revisions := must(HoldRelease([]Copy{{Original: record, Desired: record, Activated: Classes()}}, nil, func(object.Key) bool { return true }))
	wantSame(t, "its release", revisions[0].Object, record)
}

func TestACopyThatWasReleasedByAnEditIsAnOriginal(t *testing.T) {
	for _, test := range []struct {
		kind, body, field string
		value             any
		want              string
	}{
		{"CronJob.batch", "suspend: false", "suspend", false, "true"},
		{"Service", "loadBalancerIP: 192.0.2.1", "loadBalancerIP", "192.0.2.1", ""},
		{"HTTPRoute.gateway.networking.k8s.io", "hostnames: [a.io, b.io]", "hostnames", []any{"a.io", "b.io.first.invalid"}, `["a.io.shop.invalid","b.io"]`},
	} {
		clone, _ := copyTo(t, "first", in("shop", parse(t, test.kind, test.body)), Classes())
		if beside, _ := copyTo(t, "shop", edited(clone, test.value, "spec", test.field), Classes()); beside.Get("spec."+test.field).Raw != test.want {
			t.Errorf("cloned into the namespace that it came from: %s", beside.Raw)
		}
	}
}

func TestAnActivatedCopyLosesItsMark(t *testing.T) {
	original := in("shop", parse(t, "CronJob.batch", "suspend: false"))
	clone, _ := copyTo(t, "first", original, Classes())
	activated, _, err := Copy{Original: original, Desired: in("first", original), Live: clone, Activated: []Class{Jobs}}.Hold(Classes())
	wantSame(t, "activated", must(activated, err), in("first", original))
}

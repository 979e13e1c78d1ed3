package managed

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/api/v1alpha1"
)

type (
	claim    = v1alpha1.ManagedResourceClaim
	resource = v1alpha1.ManagedResource
)

func parse[T any](text string) *T {
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), value); err != nil {
		panic(err)
	}
	return value
}

// newClaim is shop/db, with the UID "mine".
func newClaim(fields string) *claim {
	c := parse[claim](fields)
	c.Namespace, c.Name, c.UID = "shop", "db", "mine"
	return c
}

// bucket is the resource "r". It owns its address unless a change says otherwise.
func bucket(fields string, changes ...func(*resource)) *resource {
	r := parse[resource](fields)
	r.Name, r.UID, r.Finalizers = "r", "r", []string{finalizer}
	r.Spec.Provider = *parse[v1alpha1.Provider]("s3: {endpoint: 'https://s3.example.com'}")
	r.Status.Address = r.Address()
	for _, change := range changes {
		change(r)
	}
	return r
}

func unowned(r *resource) { r.Status.Address = "" }
func deleted(r *resource) { r.DeletionTimestamp = new(metav1.Now()) }

func of(uid types.UID) func(*resource) {
	return func(r *resource) { r.Spec.ClaimRef = &v1alpha1.ClaimReference{Namespace: "shop", Name: "db", UID: uid} }
}

func reasonOf(err error) string {
	state, _ := errors.AsType[notReady](err)
	return state.reason
}

func TestWhichResourceAClaimGets(t *testing.T) {
	const naming, adopting, wasBound = "spec: {resourceRef: {name: r}}", "spec: {adoptionPolicy: Adopt}", "status: {resourceUID: r}"
	for name, test := range map[string]struct {
		claim    string
		resource *resource
		// want is "r", "new", or the reason why the claim is not ready.
		want string
	}{
		"a free resource that it does not name": {"", bucket(""), "new"},
		"one that it names":                     {naming, bucket(""), "r"},
		"one that only the resource records":    {"spec: {resourceRef: {name: other}}", bucket("", of("mine")), "r"},
		"one that is reserved for it":           {"", bucket("", of("")), "r"},
		"one that does not exist":               {"spec: {resourceRef: {name: other}}", bucket(""), reasonNoResource},
		"one that is being deleted":             {naming, bucket("", of(""), deleted), reasonNoResource},
		"one with no address yet":               {naming, bucket("", unowned), reasonProvisioning},
		"another claim's":                       {naming, bucket("spec: {claimRef: {namespace: blog, name: db}}"), reasonTaken},
		"its namesake's, by name":               {naming, bucket("status: {bindingPhase: Released}", of("earlier")), reasonReleased},
		"its namesake's, unasked":               {"", bucket("status: {bindingPhase: Released}", of("earlier")), "new"},
		"existing data that names nobody":       {naming, bucket(adopting), reasonNotReserved},
		"data that was adopted once":            {naming, bucket("status: {adopted: true}"), reasonNotReserved},
		"existing data that names it":           {naming, bucket(adopting, of("")), "r"},
		"its own was handed on":                 {naming + ", " + wasBound, bucket("", of("other")), reasonLost},
		"its own is gone":                       {wasBound, bucket(""), reasonLost},
		"it is handed one after that":           {wasBound, bucket("", of("")), "r"},
	} {
		r, err := chooseResource(newClaim(test.claim), []*resource{test.resource})
		got := "new"
		if err != nil {
			got = reasonOf(err)
		} else if r != nil {
			got = r.Name
		}
		if got != test.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, test.want)
		}
	}
}

func TestWhichClassAClaimGets(t *testing.T) {
	class := func(metadata string) *v1alpha1.ManagedResourceClass {
		return parse[v1alpha1.ManagedResourceClass]("metadata: {" + metadata + "}")
	}
	classes := []*v1alpha1.ManagedResourceClass{
		class("name: c, labels: {tier: gold}, annotations: {" + v1alpha1.DefaultClassAnnotation + ": 'true'}"),
		class("name: b, labels: {tier: gold}"), class("name: a, labels: {tier: gold}, deletionTimestamp: '2026-01-01T00:00:00Z'"),
	}
	for spec, want := range map[string]string{
		"": "c", "classRef: {name: b}": "b", "classSelector: {matchLabels: {tier: gold}}": "b",
		"classRef: {name: a}": "", "classSelector: {matchLabels: {tier: tin}}": "",
	} {
		c := newClaim("spec: {" + spec + "}")
		got, err := chooseClass(c.Spec, classes)
		if want == "" && reasonOf(err) == reasonNoClass {
			continue
		} else if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		if r := newResource(c, got); r.Spec.ClassRef.Name != want || !r.IsBoundTo(c.UID) || r.Retains() {
			t.Errorf("%s: got %+v, want one of class %s", spec, r.Spec, want)
		}
	}
}

func TestAClaimIsBoundOnlyOnceItsResourceServesIt(t *testing.T) {
	for status, want := range map[string]struct {
		phase  v1alpha1.BindingPhase
		reason string
	}{
		"bindingPhase: Bound, claimUID: mine":    {v1alpha1.Bound, ""},
		"bindingPhase: Bound, claimUID: earlier": {v1alpha1.Unbound, reasonProvisioning},
		"bindingPhase: Bound, claimUID: mine, conditions: [{type: Ready, status: 'False', reason: Failed}]": {v1alpha1.Bound, reasonFailed},
	} {
		var got v1alpha1.ManagedResourceClaimStatus
		err := mirror(bucket("status: {"+status+"}", of("mine")), newClaim(""), &got)
		if got.BindingPhase != want.phase || reasonOf(err) != want.reason {
			t.Errorf("%s: the claim is %s (%v)", status, got.BindingPhase, err)
		}
	}
}

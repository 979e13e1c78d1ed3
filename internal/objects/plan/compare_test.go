package plan

import (
	"errors"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
)

var errDown = errors.New("the server is down")

func first(change func(*Desired)) func(*Input) { return func(in *Input) { change(&in.Desired[0]) } }

func TestWhatBecomesOfADesiredObject(t *testing.T) {
	old, next := list("ConfigMap a | data: {v: old}"), list("ConfigMap a | data: {v: next}")
	small, large := list("PersistentVolumeClaim a | spec: {storageClassName: s}"), list("PersistentVolumeClaim a | spec: {storageClassName: l}")
	invalid := apierrors.NewInvalid(object.ConfigMap, "a", nil)
	const going = "deletionTimestamp: '2026-01-01T00:00:00Z'"
	cases{
		"absent":           {world{desired: next}, list("create")},
		"the same":         {world{live: old, desired: old, policy: Replace}, list("unchanged")},
		"being deleted":    {world{live: list("ConfigMap a " + going), desired: next}, list("create")},
		"its namespace is": {world{live: append(old, "Namespace shop "+going), desired: append(old, "Namespace shop")}, list("create", "create")},
		"unreadable":       {world{desired: next, unreadable: map[string]error{"ConfigMap": errDown}}, list("error")},
		"none":             {world{live: old, desired: next, policy: Leave}, list(with(report.Skip, report.ObjectDiffers))},
		"update":           {world{live: old, desired: next}, list("update")},
		"replace":          {world{live: old, desired: next, policy: Replace}, list("replace")},
		"tolerated": {world{live: old, desired: next, policy: Leave, adjust: first(func(d *Desired) {
			d.Tolerate = func(*object.Object, []string) string { return "it may" }
		})}, list("skip " + said(report.ObjectDiffers, report.Note))},
		"protected": {world{live: old, desired: next, policy: Replace, adjust: first(func(d *Desired) {
			d.Protect = func(*object.Object) string { return "is shared" }
		})}, list(with(report.Skip, report.ObjectDiffers))},
		"verified": {world{desired: next, adjust: first(func(d *Desired) { d.Verified = obj(old[0]) })}, list("unchanged")},
		"merged under any policy": {world{live: old, desired: next, policy: Leave, adjust: first(func(d *Desired) {
			d.Merge = func(*object.Object) (*object.Object, error) { return obj("ConfigMap a | data: {v: old, w: more}"), nil }
		})}, list("update")},
		"cannot be merged": {world{live: old, desired: next, policy: Leave, adjust: first(func(d *Desired) {
			d.Merge = func(*object.Object) (*object.Object, error) { return nil, ErrCannotMerge }
		})}, list(with(report.Skip, report.ObjectDiffers))},
		"a claim changes in place if it can": {world{live: small, desired: large, policy: Replace}, list("update")},
		"and is replaced if it cannot":       {world{live: small, desired: large, policy: Replace, rejected: invalid}, list("replace")},
		"an invalid update that may replace": {
			world{live: old, desired: next, rejected: invalid, adjust: first(func(d *Desired) { d.ReplaceIfInvalid = true })}, list("replace"),
		},
		"lacks its status": {world{live: list("Widget a"), desired: list("Widget a"), policy: Leave, adjust: first(func(d *Desired) {
			d.Status = &rewrite.Status{Raw: []byte(`{"ready": true}`)}
		})}, list("update")},
		"lacks the link to its owner": {world{live: list("Widget w", "Secret a"), desired: list("Secret a " + ownedBy("Widget w"))}, list("update")},
		"its owner is nowhere":        {world{desired: list("Secret a " + ownedBy("Widget w"))}, list(with(report.Create, report.OwnerLost))},
	}.run(t)
}

func TestAKindThatWillNotBeServedIsRefused(t *testing.T) {
	gadget := must(object.Parse([]byte(`{"apiVersion": "example.com/v2", "kind": "Gadget", "metadata": {"name": "g", "namespace": "shop"}}`)))
	definition := func(version string) Desired {
		return Desired{Object: obj("CustomResourceDefinition gadgets.example.com | spec: {group: example.com, scope: Namespaced, " +
			"names: {kind: Gadget, plural: gadgets}, versions: [{name: " + version + ", served: true, storage: true}]}")}
	}
	for name, test := range map[string]struct {
		others  []Desired
		refused bool
	}{
		"no definition":        {nil, true},
		"of another version":   {[]Desired{definition("v1")}, true},
		"defined by this plan": {[]Desired{definition("v2")}, false},
	} {
		_, err := newStepSet(Input{Desired: append(test.others, Desired{Object: gadget})}, served, relation.Builtin(), "test")
		if report.IsRefusal(err) != test.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheServerIsAskedOnlyIfAManifestMayChangeSomething(t *testing.T) {
	const spec = "selector: {app: a, tier: b}, ports: [{port: 80}]"
	live := func(manager string) *object.Object {
		return obj("Service a managedFields: [{manager: " + manager + `, operation: Apply, fieldsV1: {"f:spec": {"f:selector": {},
			"f:ports": {'k:{"port":80,"protocol":"TCP"}': {".": {}, "f:port": {}}}}}}] |
			spec: {selector: {app: a, tier: b}, ports: [{port: 80, protocol: TCP}], type: ClusterIP}`)
	}
	for name, test := range map[string]struct {
		manager, spec string
		asks          bool
	}{
		"the same, beside defaults":  {"davit", spec, false},
		"applied by another":         {"helm", spec, true},
		"another value":              {"davit", "selector: {app: z, tier: b}, ports: [{port: 80}]", true},
		"a field is dropped":         {"davit", "selector: {app: a, tier: b}", true},
		"a part of an atomic map is": {"davit", "selector: {app: a}, ports: [{port: 80}]", true},
	} {
		s := &Step{Live: live(test.manager), Desired: &Desired{Object: obj("Service a | spec: {" + test.spec + "}")}}
		if try := (comparer{method: ServerSideApply}).compare(s); (try != nil) != test.asks || s.Err != nil {
			t.Errorf("%s: the dry run is %v (%v)", name, try, s.Err)
		}
	}

	c, s := comparer{method: ServerSideApply}, &Step{Live: live("helm"), Desired: &Desired{Object: obj("Service a | spec: {" + spec + "}")}}
	if c.conclude(s, c.compare(s), live("davit"), nil); s.Action != report.Update || len(s.Changes) > 0 {
		t.Errorf("taking its fields over is %s of %v", s.Action, s.Changes)
	}
}

func TestAChangeSinceThePlanStopsOnlyAWriteThatWouldLoseIt(t *testing.T) {
	p := world{live: list("ConfigMap a | data: {v: old}"), desired: list("ConfigMap a | data: {v: next}")}.plan(t)
	for current, test := range map[string]struct {
		proposed string
		lost     bool
	}{
		"{v: old}":           {"{v: next}", false},
		"{v: old, w: other}": {"{v: next, w: other}", false},
		"{v: theirs}":        {"{v: next}", true},
	} {
		preview := func() (*object.Object, error) { return obj("ConfigMap a | data: " + test.proposed), nil }
		if err := p.CheckUpdate(p.Steps[0], obj("ConfigMap a | data: "+current), preview); errors.Is(err, ErrChanged) != test.lost {
			t.Errorf("%s: %v", current, err)
		}
	}
	if loss := p.Loss(); !slices.Equal(loss.Overwritten, keysOf(p.Steps)) || len(loss.Deleted) > 0 {
		t.Errorf("the loss is %+v", loss)
	}
}

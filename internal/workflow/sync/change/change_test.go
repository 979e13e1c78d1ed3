package change

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/declared/declaredtest"
)

func TestStanding(t *testing.T) {
	blog := []inventory.Claim{{App: "blog"}}
	const definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}"
	settings, pastRun := doc("ConfigMap", "a", "", ""), doc("Job", "a", "annotations: {helm.sh/hook: pre-install}", "")
	for name, c := range map[string]struct {
		live    string
		role    inventory.Role
		known   bool
		changes []string
		owners  []inventory.Claim
		want    standing
	}{
		"nobody's":            {live: settings, want: unknown},
		"made anew":           {live: settings, known: true, want: remade},
		"another app's":       {live: settings, owners: blog, want: ofOtherApp},
		"a Namespace":         {live: "{apiVersion: v1, kind: Namespace, metadata: {name: a}}", changes: []string{"x"}, owners: blog, want: shared},
		"the same CRD":        {live: definition, owners: blog, want: shared},
		"another CRD":         {live: definition, changes: []string{"x"}, owners: blog, want: ofOtherApp},
		"a hook's past run":   {live: pastRun, role: inventory.Hook, want: leftByHook},
		"another app's hook":  {live: pastRun, role: inventory.Hook, owners: blog, want: ofOtherApp},
		"a hook, now a plain": {live: pastRun, want: unknown},
	} {
		s, entries := deletion(t, c.live), Entries{}
		if s.Changes = c.changes; c.known {
			entries[s.Key] = inventory.Entry{UID: "earlier"}
		}
		if got := standingOf(s, c.role, entries, c.owners); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestPropose(t *testing.T) {
	key := object.NamespaceKey("shop")
	claimed := func(entry inventory.Entry) removalFacts {
		return removalFacts{others: inventory.Claims{key: {{App: "blog", Entry: entry}}}}
	}
	type outcome struct {
		action   report.Action
		released bool
		code     report.Code
	}
	for name, c := range map[string]struct {
		keep  bool
		facts removalFacts
		want  outcome
	}{
		"nothing against it":    {want: outcome{action: report.Delete}},
		"pruning is off":        {keep: true, want: outcome{action: report.Skip, code: report.NotPruned}},
		"an API is down":        {facts: removalFacts{blocked: errors.New("down")}, want: outcome{action: report.Hold, code: report.PruneBlocked}},
		"another app has it":    {facts: claimed(inventory.Entry{UID: "1"}), want: outcome{action: report.Hold, released: true}},
		"or one of its name":    {facts: claimed(inventory.Entry{UID: "2"}), want: outcome{action: report.Hold}},
		"or has let it go":      {facts: claimed(inventory.Entry{UID: "1", Role: inventory.Departed}), want: outcome{action: report.Delete}},
		"it holds inventories":  {facts: removalFacts{home: "shop"}, want: outcome{action: report.Hold, released: true}},
		"it is yet to be bound": {facts: removalFacts{unbound: map[object.Key]bool{key: true}}, want: outcome{action: report.Hold}},
	} {
		p := propose(Request{Leaving: []inventory.Entry{{Key: key, UID: "1"}}, Keep: c.keep}, c.facts)
		got := outcome{action: report.Delete, released: p.released[key]}
		if len(p.kept) > 0 {
			got.action, got.code = p.kept[0].Action, p.findings[0].Code
		} else if p.removals[0].Hold != "" {
			got.action = report.Hold
		}
		if got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestValuesThatAManifestTakesFromTheLiveObject(t *testing.T) {
	for name, c := range map[string]struct {
		spec, manager string
		ignored       []string
		entry         inventory.Entry
		want          int64
	}{
		"a count of its own":       {spec: "replicas: 1", manager: "davit", want: 1},
		"the count was dropped":    {manager: "davit", want: 3},
		"an autoscaler has it":     {manager: "autoscaler"},
		"its drift is ignored":     {spec: "replicas: 1", manager: "autoscaler", ignored: []string{"spec.replicas"}, want: 3},
		"but the author edited it": {spec: "replicas: 1", manager: "autoscaler", ignored: []string{"spec.replicas"}, entry: inventory.Entry{Ignored: "old"}, want: 1},
	} {
		m := declaredtest.Set(t, doc("Deployment", "web", "", "spec: {"+c.spec+"}")).Manifests[0]
		m.Ignored = c.ignored
		live := declaredtest.Object(t, doc("Deployment", "web",
			`managedFields: [{manager: `+c.manager+`, operation: Apply, fieldsV1: {"f:spec": {"f:replicas": {}}}}]`, "spec: {replicas: 3}"))
		o, err := withLiveValues(m, c.entry, live, declaredtest.Catalog)
		if o == nil {
			o = m.Object
		}
		if got := o.Get("spec.replicas").Int(); err != nil || got != c.want {
			t.Errorf("%s: got %d, %v", name, got, err)
		}
	}
}

func TestWhatNeedsAnUndoBackup(t *testing.T) {
	update := func(before, after string) *plan.Step {
		s := deletion(t, before)
		s.Action, s.Changes, s.Desired = report.Update, []string{"data"}, &plan.Desired{Object: declaredtest.Object(t, after)}
		return s
	}
	secret := func(data string) string { return doc("Secret", "a", "", "data: {"+data+"}") }
	settings, job := doc("ConfigMap", "a", "", ""), doc("Job", "a", "", "")
	for name, c := range map[string]struct {
		step           *plan.Step
		role           inventory.Role
		adopted, fresh bool
		want           int
	}{
		"a deletion":          {step: deletion(t, job), want: 1},
		"an update":           {step: update(settings, settings)},
		"an adoption":         {step: update(settings, settings), adopted: true, want: 1},
		"a changed value":     {step: update(secret("a: b"), secret("a: c")), want: 1},
		"an added value":      {step: update(secret("a: b"), secret("a: b, c: d"))},
		"a variant":           {step: deletion(t, secret("")), role: inventory.Variant},
		"a hook's past run":   {step: deletion(t, job), role: inventory.Hook},
		"which owns a Secret": {step: deletion(t, job, deletion(t, secret("")).Key), role: inventory.Hook, want: 2},
		"a hook's old Secret": {step: deletion(t, secret("")), role: inventory.Hook, want: 1},
		"a hook's new Secret": {step: deletion(t, secret("")), role: inventory.Hook, fresh: true},
	} {
		key := c.step.Key
		change := &Change{
			Plan: &plan.Plan{Steps: []*plan.Step{c.step}}, Manifests: map[object.Key]*declared.Manifest{key: {}},
			role: c.role, adopted: map[object.Key]bool{key: c.adopted},
		}
		if got := change.toBackUp(Entries{key: {UID: "a", Role: c.role}}, map[object.Key]bool{key: c.fresh}).Keys(); len(got) != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestWhileAWorkloadIsStoppedNothingIsStartedOrPruned(t *testing.T) {
	for _, c := range []struct {
		holder string
		allows Allowance
		want   string
	}{
		{"migration/shop", allowing(), "[hold hold create hold]"},
		{"migration/shop", allowing(report.WorkloadLeftStopped), "[hold create create delete]"},
		{"sync/shop", allowing(), "[update create create delete]"},
	} {
		stopped := deletion(t, doc("Deployment", "web",
			`annotations: {`+quiesce.Annotation+`: '{"kind": "Deployment", "by": "`+c.holder+`", "fields": [{"path": ["spec", "replicas"], "was": 1}]}'}`, ""))
		stopped.Action, stopped.Desired = report.Update, &plan.Desired{}
		change := &Change{Plan: &plan.Plan{Steps: []*plan.Step{
			stopped,
			{Key: object.ClaimKey("shop", "data"), Action: report.Create, Desired: &plan.Desired{}},
			{Key: object.NewKey(object.Secret, true, "new", "shop"), Action: report.Create, Desired: &plan.Desired{}},
			deletion(t, doc("ConfigMap", "old", "", "")),
		}}}
		err := change.holdStopped(nil, "sync/shop", c.allows)
		var got []report.Action
		for _, s := range change.Steps {
			got = append(got, s.Action)
		}
		if err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, %v, want %s", c.holder, got, err, c.want)
		}
	}
}

func TestADependentThatOutlivesItsOwnerIsLeftToTheNextPrune(t *testing.T) {
	const owned, ending = "ownerReferences: [{uid: web}]", "deletionTimestamp: '2026-01-01T00:00:00Z'"
	child := func(metadata string) *object.Object { return declaredtest.Object(t, doc("Pod", "child", metadata, "")) }
	owner := func(metadata string) *object.Object { return declaredtest.Object(t, doc("Job", "web", metadata, "")) }
	s, entries := deletion(t, doc("Job", "web", "", "")), Entries{}
	s.OneByOne, s.Dependents = true, []*object.Object{child(owned)}
	(&Change{Plan: &plan.Plan{Steps: []*plan.Step{s}}}).recordIntent(entries)
	entry := entries[s.Dependents[0].Key]
	if departed, _ := Undeclared(entries); entry.DependentOf != s.Key || slices.Contains(departed, entry) {
		t.Fatalf("got %+v", entries)
	}
	for name, c := range map[string]struct {
		live, owner *object.Object
		want        bool
	}{
		"orphaned":             {child(""), nil, true},
		"about to be orphaned": {child(owned), owner(ending), true},
		"its owner stayed":     {child(owned), owner(""), false},
		"it has another owner": {child(owned), nil, false},
		"being deleted":        {child(ending), nil, false},
		"gone":                 {nil, nil, false},
	} {
		if got := isLeftBehind(entry, c.live, c.owner); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

package change

import (
	"cmp"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/declared/declaredtest"
)

// doc returns an object in namespace shop, whose UID is its name.
func doc(kind, name, metadata, fields string) string {
	apiVersion := map[string]string{"Deployment": "apps/", "Job": "batch/"}[kind] + "v1"
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {namespace: shop, name: " + name + ", uid: " + name + ", " + metadata + "}, " + fields + "}"
}

func deletion(t *testing.T, document string, takesAlong ...object.Key) *plan.Step {
	live := declaredtest.Object(t, document)
	return &plan.Step{Key: live.Key, Action: report.Delete, Live: live, Cascade: takesAlong}
}

func allowing(codes ...report.Code) Allowance {
	return func(code report.Code, _ object.Key) bool { return slices.Contains(codes, code) }
}

func TestReview(t *testing.T) {
	type outcome struct{ held, warns, dataNotSaved, oneByOne, stopsWriters bool }
	podSpec := func(volumes string) string { return "spec: {volumes: [" + volumes + "]}" }
	const volumes = "{configMap: {name: used}}, {persistentVolumeClaim: {claimName: used}}, {secret: {secretName: login}}"
	pod := declaredtest.Object(t, doc("Pod", "web-1", "labels: {app: web}", podSpec(volumes)))
	web := func(volumes string) string {
		return doc("Deployment", "web", "", "spec: {selector: {matchLabels: {app: web}}, template: {"+podSpec(volumes)+"}}")
	}
	rollingTo := func(volumes string) *plan.Step {
		o := declaredtest.Object(t, web(volumes))
		return &plan.Step{Key: o.Key, Action: report.Update, Workload: true, Desired: &plan.Desired{Object: o}}
	}
	half := func(s *plan.Step) *plan.Step {
		s.Unlisted = []object.Resource{{Group: "example.com", Kind: "Widget", Plural: "widgets"}}
		return s
	}
	unused, used, claim := doc("ConfigMap", "unused", "", ""), doc("ConfigMap", "used", "", ""), doc("PersistentVolumeClaim", "used", "", "")
	marked := doc("ConfigMap", "unused", "annotations: {argocd.argoproj.io/sync-options: Prune=false}", "")
	database := "{apiVersion: davit.dev/v1alpha1, kind: ManagedResourceClaim, metadata: {name: a, namespace: shop}, spec: {writeConnectionSecretToRef: {name: login}}}"
	podless := evidence{undeletable: map[string][]schema.GroupKind{"shop": {object.ReplicaSet, object.Pod}}}
	accepted := allowing(report.DataNotSaved)
	type steps = []*plan.Step
	for name, c := range map[string]struct {
		// The first step is judged.
		steps  steps
		review review
		want   outcome
	}{
		"unused":                    {steps{deletion(t, unused)}, review{}, outcome{}},
		"marked":                    {steps{deletion(t, marked)}, review{}, outcome{held: true}},
		"marked for another way":    {steps{deletion(t, marked)}, review{req: Request{WholeApp: true}}, outcome{}},
		"used":                      {steps{deletion(t, used)}, review{}, outcome{held: true, warns: true}},
		"owner of what is used":     {steps{deletion(t, unused, deletion(t, used).Key)}, review{}, outcome{held: true, warns: true}},
		"its connection is used":    {steps{deletion(t, database)}, review{}, outcome{held: true, warns: true}},
		"used by a pod that goes":   {steps{deletion(t, used), deletion(t, web(""), pod.Key)}, review{}, outcome{}},
		"used by the next pods too": {steps{deletion(t, used), rollingTo(volumes)}, review{req: Request{AfterRollout: true}}, outcome{held: true, warns: true}},
		"used until the rollout":    {steps{deletion(t, used), rollingTo("")}, review{}, outcome{held: true}},
		"after the rollout":         {steps{deletion(t, used), rollingTo("")}, review{req: Request{AfterRollout: true}}, outcome{}},
		"a variant":                 {steps{deletion(t, used)}, review{req: Request{Role: inventory.Variant}}, outcome{}},
		"a claim and its writer":    {steps{deletion(t, claim), deletion(t, web(""), pod.Key)}, review{spec: &v1alpha1.SyncSpec{PruneVolumes: true}}, outcome{stopsWriters: true}},

		"unlisted kinds":               {steps{half(deletion(t, web("")))}, review{}, outcome{oneByOne: true}},
		"unlisted kinds, no undo":      {steps{half(deletion(t, web("")))}, review{spec: &v1alpha1.SyncSpec{NoUndo: true}}, outcome{}},
		"unlisted kinds, accepted":     {steps{half(deletion(t, web("")))}, review{allows: accepted}, outcome{}},
		"pods beyond reach":            {steps{half(deletion(t, web("")))}, review{evidence: podless}, outcome{held: true, dataNotSaved: true}},
		"pods beyond reach, accepted":  {steps{half(deletion(t, web("")))}, review{evidence: podless, allows: accepted}, outcome{dataNotSaved: true}},
		"pods of a hook, beyond reach": {steps{half(deletion(t, doc("Job", "a", "", "")))}, review{evidence: podless, req: Request{Role: inventory.Hook}}, outcome{}},
	} {
		r, key, users := c.review, c.steps[0].Key, newUsers()
		if r.steps, r.set = c.steps, declaredtest.Set(t); r.allows == nil {
			r.allows = allowing()
		}
		r.spec = cmp.Or(r.spec, &v1alpha1.SyncSpec{})
		users.add(r.set, []*object.Object{pod})
		r.evidence.users = users.of
		v := r.judge()
		h, held := v.holds[key]
		if got := (outcome{held, held && !h.expected, len(v.findings.With(report.DataNotSaved)) > 0, v.oneByOne[key], len(v.busy) > 0}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWorkloadsStandInForPodsThatCannotBeListed(t *testing.T) {
	set := declaredtest.Set(t, doc("Deployment", "web", "", "spec: {template: {spec: {volumes: [{configMap: {name: used}}]}}}"))
	users, step := newUsers(), deletion(t, doc("ConfigMap", "used", "", ""))
	users.add(set, workloadsIn(set, "shop"))
	if v := (review{spec: &v1alpha1.SyncSpec{}, set: set, steps: []*plan.Step{step}, evidence: evidence{users: users.of}}).judge(); len(v.holds) != 1 {
		t.Errorf("got %+v", v)
	}
}

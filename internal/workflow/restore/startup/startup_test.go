package startup

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/volumes/hooks"
	"davit.dev/davit/internal/volumes/usage"
	"davit.dev/davit/internal/workflow/restore/claims"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/mark"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestTheHooksThatAreOwed(t *testing.T) {
	scratch := corev1.PodSpec{
		Containers: []corev1.Container{{VolumeMounts: []corev1.VolumeMount{{Name: "work"}}}},
		Volumes:    []corev1.Volume{{Name: "work", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
	}
	pod := usage.OfPod(&corev1.Pod{Spec: scratch})
	var (
		plain = &model{Consumer: pod}
		exec  = &model{Consumer: pod, exec: &hooks.Exec{}}
		first = &model{Consumer: pod, init: &scratch.Containers[0]}
	)
	live := func(annotations string) *object.Object {
		return restoretest.Object(t, restoretest.Workload("Deployment", "app", "annotations: {"+annotations+"}"))
	}
	for name, c := range map[string]struct {
		job      bool
		template *model
		situation
		want debt
	}{
		"no hooks":                 {template: plain, situation: situation{created: true}},
		"created":                  {template: exec, situation: situation{created: true}, want: debt{dueNow, nowhere}},
		"restarted":                {template: first, situation: situation{live: live(""), restarted: true}, want: debt{dueNow, inStandIns}},
		"unchanged":                {template: first, situation: situation{live: live("")}},
		"owed by another backup":   {template: first, situation: situation{live: live(mark.HooksOwed + ": other")}},
		"owed, but not the init":   {template: first, situation: situation{live: live(mark.HooksOwed + ": b")}, want: debt{dueNow, nowhere}},
		"owed, with the init":      {template: first, situation: situation{live: live(mark.HooksOwed + ": b, " + mark.InitOwed + ": b")}, want: debt{dueNow, inStandIns}},
		"a new Job":                {job: true, template: first, situation: situation{created: true}, want: debt{dueNow, inTemplate}},
		"a new Job that is held":   {job: true, template: first, situation: situation{created: true, suspended: true}, want: debt{dueOnResume, inTemplate}},
		"a Job that is still held": {job: true, template: exec, situation: situation{live: live(mark.HooksOwed + ": b"), suspended: true}},
	} {
		w := &Workload{Key: object.NewKey(object.Deployment, true, "app", "shop"), template: c.template}
		if c.job {
			w.Key = object.NewKey(object.Job, true, "app", "shop")
		}
		if got := w.debtIn(c.situation, "b"); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhichPodsTheRestoreMakesItself(t *testing.T) {
	const hook = `annotations: {init.hook.restore.velero.io/container-image: load, init.hook.restore.velero.io/command: '["load"]'}`
	podOf := func(apiVersion, kind string) string {
		return "{apiVersion: v1, kind: Pod, metadata: {name: db-0, namespace: shop, " + hook + ", ownerReferences: [{apiVersion: " +
			apiVersion + ", kind: " + kind + ", name: db, uid: u, controller: true}]}, " + restoretest.PodSpec() + "}"
	}
	set := restoretest.Workload("StatefulSet", "db", "uid: u")
	for name, c := range map[string]struct {
		owner, pod, live string
		undoes, made     bool
		said             string
	}{
		"a new StatefulSet adopts it": {owner: set, pod: podOf("apps/v1", "StatefulSet"), made: true},
		"a live one has its own":      {owner: set, pod: podOf("apps/v1", "StatefulSet"), live: set},
		"an operator makes its own":   {pod: podOf("example.com/v1", "Database")},
		"an undo runs no hook":        {owner: set, pod: podOf("apps/v1", "StatefulSet"), undoes: true, said: "warning restore-hook-undone"},
	} {
		d := restoretest.Draft(t, draft.Route{}, c.owner, c.pod)
		_, findings, err := Finder{Draft: d, Undoes: c.undoes, View: View{Live: restoretest.Live(t, c.live)}}.Find()
		if made := len(d.Restored(object.Pod)) > 0; err != nil || made != c.made || restoretest.Said(findings) != c.said {
			t.Errorf("%s: got %t, %q, %v", name, made, restoretest.Said(findings), err)
		}
	}
}

func TestNoPodIsRestoredForItsStatefulSetToReplace(t *testing.T) {
	set := func(image, spec string) *object.Object {
		return restoretest.Object(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, "+
			"spec: {template: {spec: {containers: [{image: "+image+"}]}}, "+spec+"}}")
	}
	const parallel = "podManagementPolicy: Parallel"
	for _, c := range []struct {
		image, spec string
		volumes     int
		want        bool
	}{
		{"old", parallel, 0, false},
		{"mapped", "", 0, true},
		{"mapped", "", 1, false},
		{"mapped", parallel, 1, true},
		{"mapped", parallel + ", updateStrategy: {type: OnDelete}", 0, false},
	} {
		it := &draft.Item{Source: set("old", c.spec)}
		it.Object = set(c.image, c.spec)
		w := &Workload{Key: it.Object.Key, item: it}
		if got := w.replaces(&model{data: make([]podVolume, c.volumes)}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestARestoredPodKeepsItsPlaceOnTheNewestRevision(t *testing.T) {
	set := func(observed string) string {
		return "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop, generation: 2}, " +
			"status: {updateRevision: new, observedGeneration: " + observed + "}}"
	}
	for _, c := range []struct {
		set, label, want string
		known            bool
	}{
		{"", "old", "", true},
		{set("1"), "old", "", false},
		{set("2"), "new", "", true},
		{set("2"), "old", "new", true},
	} {
		if got, known := revisionFor(restoretest.Optional(t, c.set), c.label); got != c.want || known != c.known {
			t.Errorf("%+v: got %q, %t", c, got, known)
		}
	}
	source := restoretest.Object(t, set("2"))
	w := &Workload{Key: source.Key, item: &draft.Item{Source: source}}
	for label, want := range map[string]bool{"new": true, "older": false} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{revisionLabel: label}}}
		if got := w.wasCurrent(&model{Consumer: usage.OfPod(pod)}); got != want {
			t.Errorf("a pod on revision %s: got %t", label, got)
		}
	}
}

func TestADumpThatNoHookLoadsIsAGap(t *testing.T) {
	key := object.ClaimKey("shop", "data")
	for _, c := range []struct {
		stored report.Code
		fate   claims.Fate
		hooks  due
		want   string
	}{
		{report.VolumeDumped, claims.Fill, notDue, "gap volume-dumped"},
		{report.VolumeDumped, claims.Overwrite, dueNow, "gap volume-dumped"},
		{report.VolumeDumped, claims.Identical, notDue, "gap volume-dumped"},
		{report.VolumeDumped, claims.Leave, notDue, ""},
		{report.DumpLoadedByHook, claims.Fill, notDue, "gap volume-dumped"},
		{report.DumpLoadedByHook, claims.Fill, dueNow, "note dump-loaded-by-hook"},
		{report.DumpLoadedByHook, claims.Identical, notDue, ""},
	} {
		all := claims.List{{Item: &draft.Item{Key: key, Source: &object.Object{Key: key}}, Decision: claims.Decision{Fate: c.fate}}}
		stored := &archive.Reader{Manifest: &archive.Manifest{Findings: report.Findings{c.stored.On(key, "torn")}}}
		w := Work{env: Env{Backup: stored}, duties: []*duty{{debt: debt{hooks: c.hooks}, claims: all}}}
		if got := restoretest.Said(w.Dumps(all)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

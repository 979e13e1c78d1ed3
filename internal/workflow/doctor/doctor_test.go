package doctor

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/snapshot"
	"davit.dev/davit/internal/volumes/take"
)

func newChecklist(timeout time.Duration) checklist {
	return checklist{rep: &Report{Report: report.New("doctor", "")}, timeout: timeout}
}

func TestAHangingCheckSaysWhatItWaitedForAndHidesNoOther(t *testing.T) {
	list := newChecklist(time.Millisecond)
	list.runAll(t.Context(), 1, []check{
		{name: "hangs", try: func(ctx context.Context, _ stepFunc) Outcome {
			report.Notef(ctx, "no node has room")
			<-ctx.Done()
			return outcome(Passed, "").with(report.ClassUnusable.Newf("%v", why(ctx, ctx.Err())))
		}},
		{name: "works", try: func(context.Context, stepFunc) Outcome { return outcome(Passed, "") }},
	})
	if got := list.rep.Checks; got[0].State != Failed || got[1].State != Passed || !strings.Contains(list.rep.Errors[0], "no node has room") {
		t.Errorf("got %+v", got)
	}
}

func TestClassesThatCouldComeToHarmAreNotTried(t *testing.T) {
	driver := storagev1.StorageClass{Provisioner: "driver"}
	retaining := storagev1.StorageClass{Provisioner: "driver", ReclaimPolicy: new(corev1.PersistentVolumeReclaimRetain)}
	volume := func(class string, claim *corev1.ObjectReference) []*corev1.PersistentVolume {
		return []*corev1.PersistentVolume{{Spec: corev1.PersistentVolumeSpec{StorageClassName: class, ClaimRef: claim}}}
	}
	for name, c := range map[string]struct {
		class storagev1.StorageClass
		found survey
		tried bool
	}{
		"plain":                   {driver, survey{}, true},
		"no provisioner":          {storagev1.StorageClass{Provisioner: "kubernetes.io/no-provisioner"}, survey{}, false},
		"a free volume":           {driver, survey{volumes: volume("c", nil)}, false},
		"a claimed volume":        {driver, survey{volumes: volume("c", &corev1.ObjectReference{})}, true},
		"another's free volume":   {driver, survey{volumes: volume("other", nil)}, true},
		"retaining, for a team":   {retaining, survey{}, false},
		"retaining, for an admin": {retaining, survey{releasesVolumes: true}, true},
	} {
		c.found.classes = map[string]*storagev1.StorageClass{"c": &c.class}
		if reason, _ := c.found.obstacle("c"); (reason == "") != c.tried {
			t.Errorf("%s: got the obstacle %q", name, reason)
		}
	}
}

func TestALackOfSnapshotsWarnsOnlyIfItCanBeMended(t *testing.T) {
	for want, routes := range map[report.Severity][]snapshot.Route{
		report.Note:    {{Lacking: "no class"}, {Lacking: "may not list", Remedy: "bind", Unsure: true}},
		report.Warning: {{Lacking: "may not create", Remedy: "grant"}},
	} {
		for _, route := range routes {
			if got := judgeRoute("c", route); got.State != Limited || len(got.findings.Of(want)) != 1 {
				t.Errorf("%s: got %+v", route.Lacking, got)
			}
		}
	}
}

func TestOnlyTheSampleItselfPassesForIt(t *testing.T) {
	r, err := newScratchRepository(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	written := newSample()
	root, err := written.store(t.Context(), r, capture.Identity{})
	if err != nil {
		t.Fatal(err)
	}
	if same, other := written.compare(t.Context(), r, root), newSample().compare(t.Context(), r, root); same != nil || other == nil {
		t.Errorf("got %v for the same, and %v for another", same, other)
	}
}

func TestAGroupThatFellBackToSingleSnapshotsIsAWarning(t *testing.T) {
	route := snapshot.Route{Class: "single", Group: snapshot.GroupRoute{Class: "grouped"}}
	var taken take.Result
	taken.Root.Subtree[0] = 1
	if got := judgeGroup("c", route, checkTaken(taken)); got.State != Passed || !strings.Contains(got.Detail, "grouped") {
		t.Errorf("got %+v", got)
	}
	taken.Findings = report.Findings{report.SnapshotNotTaken.Newf("it is not cut with its group")}
	if got := judgeGroup("c", route, checkTaken(taken)); got.State != Limited || len(got.findings.Of(report.Warning)) != 1 {
		t.Errorf("got %+v", got)
	}
}

package take

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/capture"
)

func TestAGroupIsCutAgainSinglyOnlyIfItsSnapshotFailed(t *testing.T) {
	t.Parallel()
	for cloneFailed, want := range map[bool]capture.Method{false: capture.Snapshot, true: capture.Live} {
		j := &job{result: &Result{}, snapshotFailed: true, cloneFailed: cloneFailed}
		j.Method, j.group, j.site, j.claim = capture.Snapshot, "group", siteOf(nil), &corev1.PersistentVolumeClaim{}
		if again := retakes(jobs{j}, Options{}); len(again) != 1 || j.Method != want || j.cloneFailed {
			t.Errorf("with a failed clone %t: %d are taken again, by %s", cloneFailed, len(again), j.Method)
		}
	}
}

func TestALaterSnapshotReplacesNoneThatAGroupOrAHoldMadeSound(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		group    string
		hooks    []*hookRun
		replaced bool
	}{
		"alone":                   {replaced: true},
		"after a pre hook":        {hooks: []*hookRun{{}}, replaced: true},
		"between a pair of hooks": {hooks: []*hookRun{{}, {holds: true}}},
		"in a group":              {group: "group"},
	} {
		j := &job{seen: observation{hooks: test.hooks}}
		if j.group = test.group; (j.whyIrreplaceable() == "") != test.replaced {
			t.Errorf("%s: got %q", name, j.whyIrreplaceable())
		}
	}
}

package take

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/snapshot"
)

// groupable returns the claims a, b and c of one pod, and d of another. Each letter of
// drivers is one's driver: - for one that cuts no groups, and l for a claim that is copied live.
func groupable(t *testing.T, drivers string) jobs {
	all := storedJobs(siteOf([]*corev1.Pod{podOf(t, "db", "", "a", "b", "c"), podOf(t, "other", "", "d")}), "a", "b", "c", "d")
	for i, j := range all {
		j.route.Group = snapshot.GroupRoute{Class: "class", Driver: drivers[i : i+1]}
		switch drivers[i] {
		case '-':
			j.route.Group = snapshot.GroupRoute{Lacking: "it has no class"}
		case 'l':
			j.Method = capture.Live
		}
	}
	return all
}

func momentNames(all jobs) string {
	var names []string
	for _, moment := range all.moments() {
		names = append(names, moment.names())
	}
	return strings.Join(names, " | ")
}

func TestSiblingsOfOneDriverAreCutAsOne(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ drivers, labels, want, plan string }{
		"one pod's":         {"xxxx", "", "a, b, c | d", "cut with b, c as one group"},
		"and a label's":     {"xxxx", "labelled", "a, b, c, d", "cut with b, c, d as one group"},
		"two drivers":       {"xyxy", "labelled", "a, c | b, d", "cut with c as one group"},
		"one is live":       {"lxxx", "", "a | b, c | d", "common instant with b, c"},
		"the driver cannot": {"----", "", "a | b | c | d", "since it has no class"},
	} {
		all := groupable(t, test.drivers)
		pretendAll(all, nil, "", "", test.labels, test.labels)
		if all.formGroups(); momentNames(all) != test.want || !strings.Contains(all[0].Report().Reason, test.plan) {
			t.Errorf("%s: got %q, planned as %q", name, momentNames(all), all[0].Report().Reason)
		}
	}
}

func TestAFailedGroupIsCutOneByOneBeforeItIsCopiedLive(t *testing.T) {
	t.Parallel()
	all := groupable(t, "xxlx")
	for _, want := range []capture.Method{capture.Snapshot, capture.Live} {
		all.formGroups()
		all[0].snapshotFailed, all[1].snapshotFailed, all[2].result.Root.Subtree[0] = true, true, 1
		again := retakes(all, Options{})
		again.formGroups()
		if momentNames(again) != "a | b | c" || all[0].Method != want || len(all[0].result.Findings.With(report.SnapshotNotTaken)) == 0 {
			t.Errorf("want %s, got %q and %+v", want, momentNames(again), all[0].result)
		}
	}
}

package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/session"
)

var someData = repo.Node{Subtree: repo.ID{1}, GID: 50}

func TestWhoFillsAClaim(t *testing.T) {
	mixed := capture.Owners{Users: []int64{9, 7}}
	for name, test := range map[string]struct {
		level    string
		reader   int64
		owners   capture.Owners
		settings Settings
		user     int64
		groups   []int64
	}{
		"its reader owns it all":     {reader: 7, owners: capture.Owners{Users: []int64{7}, Groups: []int64{8, 1 << 31}}, user: 7, groups: []int64{8}},
		"only root can give it back": {reader: 7, owners: mixed, user: 0},
		"root is not admitted":       {level: "restricted", reader: 7, owners: mixed, user: 7},
		"root read it, and may not":  {level: "restricted", owners: mixed, user: 9},
		"with a chosen user":         {reader: 7, owners: mixed, settings: Settings{MoverRunAsUser: new(int64(5))}, user: 5},
	} {
		site := siteWith(t, test.level, test.settings)
		target := Target{Name: "data", Root: someData, Record: capture.Record{Identity: capture.Identity{User: test.reader}, Owners: test.owners}}
		if job, err := site.planFill(target, nil); err != nil || job.identity.User != test.user || !slices.Equal(job.identity.Groups, test.groups) {
			t.Errorf("%s: a claim is filled as %s, %v", name, job.identity, err)
		}
		gate, _, err := site.Gate(&corev1.PodSpec{Containers: []corev1.Container{{}}}, []Target{target})
		if err != nil || *gate.SecurityContext.RunAsUser != test.user {
			t.Errorf("%s: an emptyDir is filled as %v, %v", name, gate.SecurityContext, err)
		}
	}
	for name, target := range map[string]Target{
		"a missing claim":    {Name: "other", Root: someData},
		"another volumeMode": {Name: "data", Root: someData, Record: capture.Record{Block: true}},
	} {
		if _, err := siteWith(t, "", Settings{}).planFill(target, nil); err == nil {
			t.Errorf("%s is filled", name)
		}
	}
}

func TestEachUserGetsARoundAndTheFirstMountsEverything(t *testing.T) {
	job := func(name string, user, group int64) *fillJob {
		return &fillJob{Target: Target{Name: name, Root: someData}, identity: capture.Identity{User: user, Groups: []int64{group}}}
	}
	names := func(jobs []*fillJob) (all string) {
		for _, job := range jobs {
			all += job.Name
		}
		return all
	}
	var got []string
	for _, r := range planRounds([]*fillJob{{Target: Target{Name: "x"}}, job("a", 1, 5), job("b", 2, 6), job("c", 1, 7)}) {
		got = append(got, fmt.Sprintf("%d%v mounts %s, writes %s", r.identity.User, r.identity.Groups, names(r.mounted), names(r.written)))
	}
	if want := []string{"1[5 7] mounts xabc, writes ac", "2[6] mounts b, writes b"}; !slices.Equal(got, want) {
		t.Errorf("got %s", strings.Join(got, "; "))
	}
}

func TestOnlyAMoversDenialIsTriedAgainWithAnFSGroup(t *testing.T) {
	denial := session.Errorf(session.Denied, "no")
	for name, test := range map[string]struct {
		id      capture.Identity
		failure error
		want    int64
	}{
		"the files' group":      {capture.Identity{User: 1}, denial, 50},
		"the mover's own group": {capture.Identity{User: 1, Group: new(int64(2))}, denial, 2},
		"it had one":            {capture.Identity{User: 1, FSGroup: new(int64(3))}, denial, 0},
		"root":                  {capture.Identity{}, denial, 0},
		"davit's own store":     {capture.Identity{User: 1}, errors.New("open data/00: permission denied"), 0},
	} {
		job := &fillJob{Target: Target{Root: someData}, result: &FillResult{Err: test.failure}}
		again, worthwhile := round{identity: test.id, written: []*fillJob{job}}.withFSGroup()
		if worthwhile != (test.want != 0) || worthwhile && *again.identity.FSGroup != test.want {
			t.Errorf("%s: got %t as %s", name, worthwhile, again.identity)
		}
	}
}

func TestRefusedOwnersAreAGapUnlessTheUserChoseOne(t *testing.T) {
	written := mover.Result{Ownership: mover.Problems{Count: 1, First: []string{"f"}}}
	for chosen, want := range map[bool]report.Severity{false: report.Gap, true: report.Note} {
		got := metadataFindings(object.ClaimKey("shop", "data"), capture.Identity{User: 1}, written, chosen)
		if len(got) != 1 || len(got.With(report.OwnersNotRestored).Of(want)) != 1 {
			t.Errorf("chosen %t: got %v", chosen, got.Lines())
		}
	}
}

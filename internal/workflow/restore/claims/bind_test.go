package claims

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/mark"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func persistentVolume(name, spec, phase string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + name + "}, status: {phase: " + phase + "}, " +
		"spec: {csi: {driver: d, volumeHandle: disk}, persistentVolumeReclaimPolicy: Retain, " + spec + "}}"
}

// bind gives the draft a backup with the data of some claims, which are in the order of their names.
func bind(t *testing.T, b Binding, withData ...string) (List, report.Findings) {
	t.Helper()
	b.Backup.Name, b.Backup.Manifest, b.Storage = "b", &archive.Manifest{}, cmp.Or(b.Storage, &Storage{})
	for _, name := range withData {
		b.Backup.Manifest.Volumes = append(b.Backup.Manifest.Volumes, archive.Volume{Key: object.ClaimKey("shop", name), Stored: true})
	}
	if b.Allows == nil {
		b.Allows = func(report.Code, object.Key) bool { return false }
	}
	all, findings, err := Bind(b)
	if err != nil {
		t.Fatal(err)
	}
	return all, findings
}

func TestWhereAClaimGetsItsVolume(t *testing.T) {
	const mine, theirs = "claimRef: {namespace: shop, name: data, uid: old}", "claimRef: {namespace: shop, name: other, uid: x}"
	old := persistentVolume("pv", mine, "Bound")
	for name, c := range map[string]struct {
		stored, liveVolume, liveClaim string
		data                          []string
		skipData, allowed             bool

		volume, mark, said string
		lack               Lack
	}{
		"data goes into a new volume": {stored: old, data: []string{"data"}, mark: mark.Pending},
		"no data, and its old disk":   {stored: old, volume: "pv", said: "warning old-disk-shared"},
		"its disk is released":        {stored: old, liveVolume: persistentVolume("twin", mine, "Released"), volume: "twin", mark: mark.Filled},
		"its disk is in other hands":  {stored: old, liveVolume: persistentVolume("twin", theirs, "Bound"), mark: mark.LacksData, lack: LackHolds},
		"its volume is available":     {liveVolume: persistentVolume("pv", "", "Available"), volume: "pv"},
		"no data and no disk":         {mark: mark.LacksData, lack: LackHolds},
		"that is allowed":             {allowed: true, mark: mark.Filled, lack: LackAccepted},
		"data was not asked for":      {skipData: true, data: []string{"data"}, said: "note volume-left-out"},
		"the claim is still there":    {liveClaim: restoretest.Claim("data", "uid: old", "volumeName: pv")},
		"another claim has its name":  {liveClaim: restoretest.Claim("data", "uid: new", "volumeName: new"), mark: mark.LacksData, lack: LackHolds},
	} {
		storage := &Storage{Volumes: restoretest.Objects(t, c.liveVolume), Claims: map[object.Key]*object.Object{}}
		storage.Claims[object.ClaimKey("shop", "data")] = restoretest.Optional(t, c.liveClaim)
		all, findings := bind(t, Binding{
			Draft:  restoretest.Draft(t, draft.Route{}, restoretest.Claim("data", "uid: old", "volumeName: pv"), c.stored),
			Backup: Backup{SkipData: c.skipData}, Storage: storage, Allows: func(report.Code, object.Key) bool { return c.allowed },
		}, c.data...)
		got := all[0]
		marks := strings.Join(slices.Collect(maps.Keys(got.Object.Annotations())), " ")
		if volumeName(got.Object) != c.volume || marks != c.mark || got.Lack != c.lack || restoretest.Said(findings) != c.said {
			t.Errorf("%s: got volume %q, marks %q, lack %d and %q", name, volumeName(got.Object), marks, got.Lack, restoretest.Said(findings))
		}
	}
}

func TestWhatAClaimWithoutItsDataHoldsBack(t *testing.T) {
	empty := restoretest.Claim("data", "annotations: {"+mark.LacksData+": b}", "volumeName: new")
	for name, c := range map[string]struct {
		live         string
		inUse        bool
		action, want report.Action
		stopsUsers   bool
	}{
		"a new workload":             {action: report.Create, want: report.Hold, stopsUsers: true},
		"an update on an empty one":  {live: empty, action: report.Update, want: report.Hold, stopsUsers: true},
		"an update of what runs":     {live: empty, inUse: true, action: report.Update, want: report.Update},
		"a new one beside what runs": {live: empty, inUse: true, action: report.Create, want: report.Hold},
	} {
		d := restoretest.Draft(t, draft.Route{}, restoretest.Claim("data", "uid: old", "volumeName: pv"),
			restoretest.Workload("Deployment", "user", "", "data"), restoretest.Workload("Deployment", "other", ""))
		all, _ := bind(t, Binding{Draft: d, Storage: &Storage{Claims: map[object.Key]*object.Object{object.ClaimKey("shop", "data"): restoretest.Optional(t, c.live)}}})
		steps := map[string]*plan.Step{"user": {Action: c.action}, "other": {Action: c.action}}
		holds, findings := HoldUsers(d, all, func(key object.Key) *plan.Step { return steps[key.Name] }, func(object.Key) bool { return c.inUse })
		if steps["user"].Action != c.want || steps["other"].Action != c.action || holds[0].StopsUsers != c.stopsUsers ||
			restoretest.Said(findings) != "gap claim-without-data" {
			t.Errorf("%s: got %s, %+v and %q", name, steps["user"].Action, holds, restoretest.Said(findings))
		}
	}
}

func TestOneMoverFillsTheClaimsThatMustShareANode(t *testing.T) {
	owned := "ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: main, uid: u}]"
	d := restoretest.Draft(t, draft.Route{},
		restoretest.Claim("a", "", ""), restoretest.Claim("b", "", ""), restoretest.Claim("cache", "", ""), restoretest.Claim("lone", "", ""),
		restoretest.Claim("shared", "", "accessModes: [ReadWriteMany]"),
		restoretest.Workload("Deployment", "first", owned, "a", "b", "cache", "shared"), restoretest.Workload("Deployment", "second", "", "shared"),
		"{apiVersion: example.com/v1, kind: Database, metadata: {name: main, namespace: shop, uid: u}}")
	all, _ := bind(t, Binding{Draft: d}, "a", "b", "lone", "shared")
	var got []string
	for _, g := range Groups(d, all) {
		got = append(got, fmt.Sprintf("%s, beside [%s], before [%s]", restoretest.Names(g.claims.Keys()), restoretest.Names(g.companions.Keys()), restoretest.Names(g.starters)))
	}
	want := []string{"a b, beside [a b cache], before [main first]", "lone, beside [], before []", "shared, beside [], before [main first second]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

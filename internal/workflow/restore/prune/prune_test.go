package prune

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestWhatAPruneRemoves(t *testing.T) {
	v1 := func(kind, metadata, more string) string {
		return "{apiVersion: v1, kind: " + kind + ", metadata: {" + metadata + "}, " + more + "}"
	}
	stored := &archive.Manifest{
		Objects:  []archive.Entry{{Key: object.NewKey(object.ConfigMap, true, "stored", "shop")}},
		Unlisted: []scope.Unlisted{{Kind: "Secret"}},
	}
	const controlled = "ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u, controller: true}]"
	for _, c := range []struct {
		live    string
		renames bool
		want    string
	}{
		{live: v1("ConfigMap", "name: stray, namespace: shop", ""), want: "delete in shop"},
		{live: v1("ConfigMap", "name: stray, namespace: shop", ""), renames: true, want: "delete in copy"},
		{live: v1("ConfigMap", "name: stored, namespace: shop", ""), want: "keep"},
		{live: v1("Secret", "name: unlisted, namespace: shop", ""), want: "ignore"},
		{live: v1("ConfigMap", "name: owned, namespace: shop, "+controlled, ""), want: "ignore"},
		{live: v1("ServiceAccount", "name: default, namespace: shop", ""), want: "ignore"},
		{live: v1("ConfigMap", "name: record, namespace: shop, labels: {"+object.InventoryLabel+": app}", ""), want: "hold"},
		{live: v1("PersistentVolume", "name: pv", "status: {phase: Bound}"), want: "hold"},
		{live: v1("PersistentVolume", "name: pv", "status: {phase: Available}"), want: "delete in "},
		{live: v1("PersistentVolume", "name: pv", "status: {phase: Available}"), renames: true, want: "ignore"},
	} {
		d, live, candidates := &draft.Draft{}, restoretest.Object(t, c.live), map[object.Key]plan.Removal{}
		if c.renames {
			d.Mappings = rewrite.Renaming(map[string]string{"shop": "copy"})
		}
		if removal, ok := candidate(d, live); ok {
			candidates[live.Key] = removal
		}
		got := "hold"
		switch result := choose([]object.Key{live.Key}, candidates, stored, nil); {
		case result.Matched == 0:
			got = "ignore"
		case len(result.Removals) == 0:
			got = "keep"
		case result.Removals[0].Hold == "":
			got = "delete in " + result.Removals[0].Key.Namespace
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.live, got, c.want)
		}
	}
}

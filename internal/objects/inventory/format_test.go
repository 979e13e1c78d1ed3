package inventory

import (
	"slices"
	"testing"
	"time"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
)

func TestFrozenInventoriesOfVersion1AreRead(t *testing.T) {
	t.Parallel()
	store, kubectl := newStore(t)
	kubectl("create", "-f", "testdata/version1.yaml")
	want := []Entry{
		{Key: object.NewKey(object.ClusterRole, false, "shop:read"), UID: "uid-1", Role: Departed, Order: -1},
		{Key: object.NewKey(object.ConfigMap, true, "settings", "shop"), UID: "uid-2", Manifest: "m", Live: "l", Ignored: "i"},
		{Key: object.NewKey(object.Deployment, true, "web-canary", "shop"), Role: Variant, Pending: true},
	}
	// The first has its entries in its head, and the second in parts.
	for _, name := range []string{"small", "shop"} {
		app := must(store.Load(t.Context(), name))
		summary := Summary{Name: name, Namespace: "shop", State: Unfinished, Changed: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Objects: 3}
		if app.Summary != summary || !slices.Equal(app.Sorted(), want) {
			t.Errorf("read %+v with %+v", app.Summary, app.Sorted())
		}
	}
	revision := must(store.Revision(t.Context(), must(store.Load(t.Context(), "shop"))))
	if len(revision) != 1 || revision[0].Get("data.color").Str != "red" {
		t.Errorf("read the revision %v", revision)
	}
	if apps, unreadable, err := store.List(t.Context()); len(apps) != 2 || len(unreadable) > 0 || err != nil {
		t.Errorf("listed %v, %v, %v", apps, unreadable, err)
	}
}

func TestVersion2IsReadAndIsWrittenOnlyForHooks(t *testing.T) {
	t.Parallel()
	store, kubectl := newStore(t)
	kubectl("create", "-f", "testdata/version2.yaml")
	app := must(store.Load(t.Context(), "shop"))
	hook := Entry{Key: object.NewKey(object.Job, true, "schema", "shop"), UID: "uid-1", Role: Hook}
	if !slices.Equal(app.Sorted(), []Entry{hook}) || !app.Owed.Rollout || !slices.Equal(app.Owed.Hooks, []appspec.Point{appspec.PostUpgrade}) {
		t.Errorf("read %+v, which owes %+v", app.Sorted(), app.Owed)
	}
	if hooks := must(store.DeleteHooks(t.Context(), app)); len(hooks) != 1 || hooks[0].Key.Name != "farewell" {
		t.Errorf("read the hooks %v", hooks)
	}
	for _, drop := range []func(){func() { clear(app.Entries) }, func() { app.Owed.Hooks = nil }, func() { app.deleteHooks = nil }} {
		if save(t, store, app); app.stored.Version != 2 {
			t.Errorf("%+v has hooks", app.stored)
		}
		drop()
	}
	if save(t, store, app); app.stored.Version != 1 {
		t.Errorf("%+v has no hooks", app.stored)
	}
}

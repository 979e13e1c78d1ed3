package inventory

import (
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newStore(t *testing.T) (*Store, func(args ...string) string) {
	c := labtest.APIServer(t)
	store := NewStore(must(cluster.New(c.Config, cluster.Options{})), c.Namespace(t))
	return store, func(args ...string) string { return c.Kubectl(t, append(args, "-n", store.namespace)...) }
}

func save(t *testing.T, store *Store, app *App) {
	t.Helper()
	if err := store.Save(t.Context(), app); err != nil {
		t.Fatal(err)
	}
}

func TestFiftyThousandEntriesSurviveACrashedWriteAndLeaveNoParts(t *testing.T) {
	t.Parallel()
	store, kubectl := newStore(t)
	ctx := t.Context()
	app := must(store.Load(ctx, "My Shop"))
	for i := range 50_000 {
		key := object.NewKey(object.ConfigMap, true, fmt.Sprint("settings-", i), fmt.Sprint("team-", i%100))
		app.Entries[key] = Entry{Key: key, UID: uuid.NewUUID(), Manifest: rand.Text()[:16], Live: rand.Text()[:16]}
	}
	save(t, store, app)

	// A writer that dies between its parts and its head changes nothing.
	must(store.writeParts(ctx, app, []byte("half a record")))
	loaded := must(store.Load(ctx, "My Shop"))
	if len(loaded.stored.Parts) < 2 || !maps.Equal(loaded.Entries, app.Entries) {
		t.Fatalf("read %d entries from %d parts", len(loaded.Entries), len(loaded.stored.Parts))
	}

	kubectl("delete", "secret", loaded.stored.Parts[1])
	if _, err := store.Load(ctx, "My Shop"); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("with a part missing, got %v", err)
	}

	clear(loaded.Entries)
	save(t, store, loaded)
	if names := strings.Fields(kubectl("get", "secrets", "-l", object.InventoryLabel, "-o", "name")); len(names) != 1 {
		t.Errorf("a small record left %q", names)
	}
	app.Entries = nil
	if err := store.Save(ctx, app); err == nil || must(store.IsCurrent(ctx, app)) {
		t.Error("a writer with an older record was not stopped")
	}
}

func TestOtherAppsClaimsAreFoundAndANewerRecordIsRefused(t *testing.T) {
	t.Parallel()
	store, kubectl := newStore(t)
	elsewhere, _ := newStore(t)
	ctx := t.Context()
	entry := Entry{Key: object.NamespaceKey(store.namespace), UID: "one"}
	for name, s := range map[string]*Store{"shop": store, "blog": store, "wiki": elsewhere} {
		app := must(s.Load(ctx, name))
		app.Entries[entry.Key] = entry
		save(t, s, app)
	}
	claims, _, err := store.OtherClaims(ctx, "shop")
	on := fmt.Sprint(claims.On(entry.Key, "one"))
	if err != nil || strings.Contains(on, "{shop") || !strings.Contains(on, "{blog") || !strings.Contains(on, elsewhere.namespace+"/wiki") {
		t.Errorf("got %s, %v", on, err)
	}
	if later := claims.On(entry.Key, "two"); len(later) > 0 {
		t.Errorf("another object of the same name is claimed by %v", later)
	}

	kubectl("patch", "secret", headName("blog"), "-p", `{"stringData":{"app.json":"{\"version\":3,\"name\":[]}"}}`)
	_, err = store.Load(ctx, "blog")
	if !report.IsRefusal(err) || !strings.Contains(err.Error(), "upgrade davit") {
		t.Errorf("got %v", err)
	}
	if _, _, err := store.OtherClaims(ctx, "shop"); err == nil {
		t.Error("an app that cannot be read was taken to claim nothing")
	}
	if _, unreadable, err := elsewhere.OtherClaims(ctx, "wiki"); err != nil || len(unreadable) == 0 {
		t.Errorf("another team got %v, %v", unreadable, err)
	}
}

func TestASecondChangeOfAnAppIsRefused(t *testing.T) {
	t.Parallel()
	store, _ := newStore(t)
	hold := must(store.Lock(t.Context(), "shop", time.Minute))
	if _, err := store.Lock(t.Context(), "shop", time.Millisecond); !report.IsRefusal(err) || !must(store.IsLocked(t.Context(), "shop")) {
		t.Errorf("a second locker got %v", err)
	}
	hold.Release()
	if must(store.IsLocked(t.Context(), "shop")) {
		t.Error("the lock is still there")
	}
}

func TestEveryNameGetsItsOwnValidID(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"shop", "Shop", "my shop", "my_shop", "my-shop", "a.b", "店", strings.Repeat("x", maxNameLength)} {
		id := ID(name)
		if seen[id] || len(validation.IsValidLabelValue(id))+len(validation.IsDNS1123Subdomain(partName(name, nil))) > 0 {
			t.Errorf("%q has the ID %q", name, id)
		}
		seen[id] = true
	}
}

package inventory

import (
	"testing"
	"time"

	"davit.dev/davit/internal/model/object"
)

func TestAMoveJoinsOnlyTheRecordOfTheSameDeployment(t *testing.T) {
	t.Parallel()
	store, _ := newStore(t)
	in := func(namespace string) Entry { return Entry{Key: object.ClaimKey(namespace, "data"), UID: "uid"} }
	receive := func(within bool, namespaces map[string]string) error {
		move := Move{Entries: map[object.Key]Entry{}, Within: within}
		for from, to := range namespaces {
			move.Entries[in(from).Key] = in(to)
		}
		return store.Receive(t.Context(), Found{&App{Summary: Summary{Name: "shop"}}, store}, move, time.Minute)
	}
	want := func(namespaces ...string) {
		t.Helper()
		entries := must(store.Load(t.Context(), "shop")).Entries
		for _, namespace := range namespaces {
			if entries[in(namespace).Key] != in(namespace) || len(entries) != len(namespaces) {
				t.Errorf("want claims in %v, got %v", namespaces, entries)
			}
		}
	}
	if err := receive(false, map[string]string{"staging": "staging"}); err != nil {
		t.Fatal(err)
	}
	if receive(false, map[string]string{"live": "live"}) == nil {
		t.Error("two deployments share a record")
	}
	want("staging")
	if err := receive(false, map[string]string{"staging": "staging", "a": "a"}); err != nil {
		t.Fatal(err)
	}
	if err := receive(true, map[string]string{"staging": "a", "a": "b"}); err != nil {
		t.Fatal(err)
	}
	want("a", "b")
}

package selection

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

// backUp writes a backup of one ConfigMap in each of some namespaces, and returns the last.
func backUp(t *testing.T, r *repo.Repository, name string, namespaces ...string) (last *object.Object) {
	t.Helper()
	w, err := archive.Create(t.Context(), r, archive.Label{Name: name})
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	m := &archive.Manifest{Status: report.Complete}
	m.Resources = []object.Resource{{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true}}
	for _, namespace := range namespaces {
		last, err = object.Parse(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":%q,"name":"a"}}`, namespace))
		if err == nil {
			err = w.AddObject(t.Context(), last)
		}
		if err != nil {
			t.Fatal(err)
		}
		m.Objects, m.Namespaces = append(m.Objects, archive.Entry{Key: last.Key}), append(m.Namespaces, scope.Namespace{Name: namespace})
	}
	if _, err := w.Commit(t.Context(), m); err != nil {
		t.Fatal(err)
	}
	return last
}

func openBackup(t *testing.T, r *repo.Repository, name string) *archive.Reader {
	t.Helper()
	backup, err := archive.Open(t.Context(), r, name)
	if err != nil {
		t.Fatal(err)
	}
	return backup
}

func TestDamageIsAGapOnlyOfSelectionsThatItTouches(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	lost := backUp(t, r, "first", "lost") // The second backup finds this object in the first one's pack.
	backUp(t, r, "second", "intact", "lost")
	pack, _ := repotest.Locate(t, r, repo.DataBlob, repo.Hash(lost.Raw))
	if err := os.Remove(pack); err != nil {
		t.Fatal(err)
	}
	from := func(namespaces ...string) (*Result, error) {
		rules := scope.Rules{Filter: scope.Filter{IncludeNamespaces: namespaces, IncludeResources: list("cm")}}
		return FromBackup(t.Context(), openBackup(t, r, "second"), rules, Options{})
	}
	for gaps, namespaces := range [][]string{{"intact"}, {"intact", "lost"}} {
		if got, err := from(namespaces...); err != nil || len(got.Members) != 1 || len(got.Findings.With(report.BackupDamaged)) != gaps {
			t.Errorf("from %v: %+v (%v)", namespaces, got, err)
		}
	}
	if _, err := from("lost"); err == nil || report.IsRefusal(err) {
		t.Errorf("with every object lost, the selection gave %v", err)
	}
}

func TestFailingStoreFailsASelection(t *testing.T) {
	t.Parallel()
	store := backend.Local(t.TempDir())
	backUp(t, repotest.Init(t, store), "first", "shop")
	var down atomic.Bool
	backup := openBackup(t, repotest.Open(t, repotest.Faulty{Backend: store, Before: func(repotest.Op, backend.File) error {
		if down.Load() {
			return repotest.ErrInjected
		}
		return nil
	}}), "first")
	down.Store(true)
	if _, err := FromBackup(t.Context(), backup, scope.Rules{}, Options{}); !errors.Is(err, repotest.ErrInjected) {
		t.Errorf("the selection gave %v", err)
	}
}

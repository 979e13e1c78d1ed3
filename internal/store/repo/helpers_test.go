package repo_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func storeOf(r *repo.Repository) backend.Local { return backend.Local(r.Location()) }

func sameFiles(t testing.TB, got, want repotest.Files) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Fatalf("files differ: got %q, want %q", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

// restores checks a snapshot through a fresh handle, so that only what was stored counts.
func restores(t testing.TB, store backend.Backend, snapshot repo.Snapshot, want repotest.Files) {
	t.Helper()
	r := repotest.Open(t, store)
	stored, err := r.Snapshot(t.Context(), snapshot.ID)
	ok(t, err)
	got, err := repotest.Restore(t.Context(), r, stored.Tree)
	ok(t, err)
	sameFiles(t, got, want)
}

func isSound(t testing.TB, store backend.Backend) {
	t.Helper()
	findings, err := repotest.Open(t, store).Check(t.Context(), true, nil)
	if err != nil || len(findings.Damage) > 0 {
		t.Fatalf("Check: %v, %v", findings.Damage, err)
	}
}

// stored returns the paths of a kind's files.
func stored(t testing.TB, store backend.Local, kind backend.Kind) (paths []string) {
	t.Helper()
	for _, entry := range must(store.List(t.Context(), kind)) {
		paths = append(paths, filepath.Join(string(store), backend.File{Kind: kind, Name: entry.Name}.String()))
	}
	return paths
}

func sizeOf(t testing.TB, store backend.Local) (size int64) {
	t.Helper()
	ok(t, filepath.Walk(string(store), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += info.Size()
		}
		return err
	}))
	return size
}

func clone(t testing.TB, store backend.Local) backend.Local {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "clone")
	ok(t, os.CopyFS(dir, os.DirFS(string(store))))
	return backend.Local(dir)
}

// counter counts a store's calls.
type counter struct {
	mu    sync.Mutex
	calls map[call]int
}

type call struct {
	op   repotest.Op
	kind backend.Kind
}

func counting(store backend.Backend) (backend.Backend, *counter) {
	c := &counter{calls: map[call]int{}}
	return repotest.Faulty{Backend: store, Before: func(op repotest.Op, f backend.File) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.calls[call{op, f.Kind}]++
		return nil
	}}, c
}

func (c *counter) count(op repotest.Op, kind backend.Kind) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[call{op, kind}]
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow")
	}
}

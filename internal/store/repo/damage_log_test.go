package repo_test

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

// trusts reports whether a new process would refer to a chunk and not store it.
func trusts(t *testing.T, store backend.Backend, content string) bool {
	t.Helper()
	w := must(repotest.Open(t, store).NewWriter(t.Context()))
	defer w.Close()
	return w.Has(repo.DataBlob, repo.Hash([]byte(content)))
}

func TestDamageThatAnyReaderFindsIsMendedByTheNextBackup(t *testing.T) {
	t.Parallel()
	files, id := repotest.Files{"dir/one": "rots", "dir/two": "stays"}, repo.Hash([]byte("rots"))
	for name, find := range map[string]func(*repo.Repository, repo.Snapshot){
		"check":  func(r *repo.Repository, _ repo.Snapshot) { must(r.Check(t.Context(), true, nil)) },
		"verify": func(r *repo.Repository, s repo.Snapshot) { must(r.Verify(t.Context(), s, nil)) },
		"load":   func(r *repo.Repository, _ repo.Snapshot) { _, _ = r.Load(t.Context(), repo.DataBlob, id) },
		"restore": func(r *repo.Repository, _ repo.Snapshot) {
			_ = r.LoadChunks(t.Context(), repo.DataBlob, []repo.ID{id}, func(_ repo.Chunk, err error) error { return err })
		},
		"copy": func(r *repo.Repository, s repo.Snapshot) {
			w := must(repotest.New(t).NewWriter(t.Context()))
			defer w.Close()
			_, _ = repo.NewCopier(r, w).Copy(t.Context(), s, nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := repotest.New(t)
			store, old := storeOf(r), repotest.MustBackup(t, r, files)
			repotest.Corrupt(t, r, repo.DataBlob, id)
			find(repotest.Open(t, store), old)
			if trusts(t, store, "rots") || !trusts(t, store, "stays") {
				t.Fatal("a writer must distrust just the damaged chunk")
			}
			if quick := must(repotest.Open(t, store).Check(t.Context(), false, nil)); len(quick.Lost[old.ID]) != 1 {
				t.Errorf("a quick check passes over known damage: %+v", quick)
			}
			repotest.MustBackup(t, repotest.Open(t, store), files)
			restores(t, store, old, files)
			if name == "check" {
				repotest.Restic(t, r.Location(), "check")
				if got := repotest.Restic(t, r.Location(), "dump", old.ID.String(), "/dir/one"); got != "rots" {
					t.Errorf("restic restored %q", got)
				}
			}
			must(repotest.Open(t, store).GC(t.Context(), repo.GCOptions{MaxUnused: 10}))
			isSound(t, store)
			restores(t, store, old, files)
			if left := stored(t, store, backend.Damage); len(left) > 0 {
				t.Errorf("mended damage is still recorded in %q", left)
			}
		})
	}
}

func TestOnlyLastingDamageIsRemembered(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	store, snapshot := storeOf(r), repotest.MustBackup(t, r, repotest.Files{"a": "one"})
	down := repotest.Open(t, repotest.Faulty{Backend: store, Before: repotest.Failing(repotest.ReadAt, backend.Pack)})
	_, err := down.Verify(t.Context(), snapshot, nil)
	wantError(t, err, repotest.ErrInjected)
	if left := stored(t, store, backend.Damage); len(left) > 0 {
		t.Errorf("an outage is recorded in %q", left)
	}

	pack, offset := repotest.Locate(t, r, repo.DataBlob, repo.Hash([]byte("one")))
	repotest.FlipByte(t, pack, offset)
	readOnly := repotest.Open(t, repotest.Faulty{Backend: store, Before: func(op repotest.Op, _ backend.File) error {
		if op == repotest.Save || op == repotest.Remove {
			return fs.ErrPermission
		}
		return nil
	}})
	if findings := must(readOnly.Check(t.Context(), true, nil)); len(findings.Damage) == 0 || findings.Unrecorded == nil {
		t.Errorf("without the right to write, a check gave %+v", findings)
	}

	must(r.Check(t.Context(), true, nil))
	repotest.FlipByte(t, pack, offset)
	if trusts(t, store, "one") {
		t.Error("the damage was not recorded")
	}
	isSound(t, store)
	if !trusts(t, store, "one") {
		t.Error("a file that was put back is still distrusted")
	}
}

func TestReadersThatFindDamageAtOnceLoseNone(t *testing.T) {
	t.Parallel()
	r, files := repotest.New(t), repotest.Files{}
	for i := range 8 {
		files[fmt.Sprint(i)] = fmt.Sprint("chunk ", i)
	}
	repotest.MustBackup(t, r, files)
	var readers sync.WaitGroup
	for _, content := range files {
		repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte(content)))
	}
	for _, content := range files {
		reader := repotest.Open(t, storeOf(r))
		readers.Go(func() { _, _ = reader.Load(t.Context(), repo.DataBlob, repo.Hash([]byte(content))) })
	}
	readers.Wait()
	for _, content := range files {
		if trusts(t, storeOf(r), content) {
			t.Errorf("the damage to %q is forgotten", content)
		}
	}
}

func TestAnAuditFollowsTreesThatAnotherProcessSaved(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	theirs := repotest.MustBackup(t, r, repotest.Files{"dir/file": "old"})
	audit := func() error {
		w := must(repotest.Open(t, storeOf(r)).NewWriter(t.Context()))
		defer w.Close()
		must(w.SaveTree(t.Context(), repo.Tree{{Name: "volume", Type: repo.NodeDir, Subtree: theirs.Tree}}))
		err := w.Audit(t.Context(), "app", nil, nil)
		return err
	}
	ok(t, audit())
	pack := repotest.Corrupt(t, r, repo.DataBlob, repo.Hash([]byte("old")))
	wantError(t, audit(), repo.ErrDamaged)
	ok(t, os.Remove(pack))
	wantError(t, audit(), repo.ErrDamaged)
}

func TestSuccessiveAuditsReadAllOldDataBeforeAnyTwice(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	store, files := storeOf(repotest.New(t)), repotest.Files{}
	for i := range 60 {
		data := make([]byte, 1<<20)
		_, _ = rand.Read(data)
		files[fmt.Sprint(i)] = string(data)
	}
	repotest.MustBackup(t, repotest.Open(t, store), files)
	audit := func() map[string]bool {
		var mu sync.Mutex
		read := map[string]bool{}
		w := must(repotest.Open(t, repotest.Faulty{Backend: store, Before: func(op repotest.Op, f backend.File) error {
			mu.Lock()
			defer mu.Unlock()
			if op == repotest.ReadAt {
				read[f.Name] = true
			}
			return nil
		}}).NewWriter(t.Context()))
		defer w.Close()
		must(repotest.SaveFiles(t.Context(), w, files))
		ok(t, w.Audit(t.Context(), "app", nil, nil))
		return read
	}
	packs, read := len(stored(t, store, backend.Pack)), audit()
	first := len(read)
	maps.Copy(read, audit())
	if first == packs || len(read) != packs || len(stored(t, store, backend.Audit)) != 1 {
		t.Errorf("of %d packs, one audit read %d, and two %d", packs, first, len(read))
	}
	isSound(t, store)
}

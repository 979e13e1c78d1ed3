package repo_test

import (
	"os"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func removeAll(t *testing.T, store backend.Local, kind backend.Kind) {
	t.Helper()
	for _, path := range stored(t, store, kind) {
		ok(t, os.Remove(path))
	}
}

func TestASnapshotThatArrivesAfterTheLockWasLostIsWithdrawn(t *testing.T) {
	t.Parallel()
	store := storeOf(repotest.New(t))
	slow := repotest.Open(t, repotest.Faulty{Backend: store, Before: func(op repotest.Op, f backend.File) error {
		if op == repotest.Save && f.Kind == backend.Snapshot {
			removeAll(t, store, backend.Lock)
			must(repotest.Open(t, store).GC(t.Context(), usualGC))
		}
		return nil
	}})
	_, err := repotest.Backup(t.Context(), slow, repotest.Files{"a": "freed meanwhile"})
	wantError(t, err, repo.ErrLockLost)
	isSound(t, store)
}

func TestABackupFailsIfAPackThatItAdoptedIsDeleted(t *testing.T) {
	t.Parallel()
	r, files := repotest.New(t), repotest.Files{"a": "about to be freed"}
	ok(t, r.DeleteSnapshot(t.Context(), repotest.MustBackup(t, r, files).ID))
	store := storeOf(r)
	removeAll(t, store, backend.Index) // a clean-up has come this far when it loses its lock

	w := must(repotest.Open(t, store).NewWriter(t.Context()))
	defer w.Close()
	snapshot := repo.Snapshot{Tree: must(repotest.SaveFiles(t.Context(), w, files))}
	removeAll(t, store, backend.Pack)
	if err := w.Commit(t.Context(), &snapshot); err == nil {
		t.Error("a backup without its data was committed")
	}
	w.Close()
	restores(t, store, repotest.MustBackup(t, r, files), files)
	must(r.GC(t.Context(), usualGC))
	isSound(t, store)
}

func TestABackupListsThePacksThatItSharesWithOneThatFailed(t *testing.T) {
	t.Parallel()
	store, files := storeOf(repotest.New(t)), repotest.Files{"a": "shared"}
	var failed atomic.Bool
	r := repotest.Open(t, repotest.Faulty{Backend: store, Before: func(op repotest.Op, f backend.File) error {
		if op == repotest.Save && f.Kind == backend.Index && !failed.Swap(true) {
			return repotest.ErrInjected
		}
		return nil
	}})
	w := must(r.NewWriter(t.Context()))
	defer w.Close()
	_, err := repotest.Backup(t.Context(), r, files)
	wantError(t, err, repotest.ErrInjected)
	ok(t, w.Commit(t.Context(), &repo.Snapshot{Tree: must(repotest.SaveFiles(t.Context(), w, files))}))
	isSound(t, store)
}

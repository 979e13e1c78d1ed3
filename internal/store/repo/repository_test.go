package repo_test

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestOpenTellsItsFailuresApart(t *testing.T) {
	t.Parallel()
	store := storeOf(repotest.New(t))
	_, err := repo.Open(t.Context(), store, "guess")
	wantError(t, err, repo.ErrWrongPassword)
	_, err = repo.Init(t.Context(), store, "other", repo.CheapKDF)
	wantError(t, err, repo.ErrExists)

	folder := t.TempDir()
	ok(t, os.Mkdir(filepath.Join(folder, "lost+found"), 0o700))
	_, err = repo.Open(t.Context(), backend.Local(folder), "any")
	wantError(t, err, repo.ErrNoRepository)
	ok(t, os.WriteFile(filepath.Join(folder, "thesis.tex"), nil, 0o600))
	_, err = repo.Init(t.Context(), backend.Local(folder), "any", repo.CheapKDF)
	wantError(t, err, repo.ErrOccupied)

	config := filepath.Join(string(store), "config")
	repotest.FlipByte(t, config, 20)
	_, err = repo.Open(t.Context(), store, repotest.Password)
	wantError(t, err, repo.ErrDamaged)
}

func TestARepositoryWithoutItsConfigIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	repotest.MustBackup(t, r, repotest.Files{"a": "precious"})
	ok(t, os.Remove(filepath.Join(r.Location(), "config")))
	_, err := repo.Init(t.Context(), storeOf(r), "other", repo.CheapKDF)
	wantError(t, err, repo.ErrOccupied)
}

func TestAFolderWithSomeoneElsesConfigIsNoRepository(t *testing.T) {
	t.Parallel()
	asFile, asFolder := t.TempDir(), t.TempDir()
	ok(t, os.WriteFile(filepath.Join(asFile, "config"), []byte("apiVersion: v1\nkind: Config\nclusters: []\n"), 0o600))
	ok(t, os.Mkdir(filepath.Join(asFolder, "config"), 0o700))
	for _, dir := range []string{asFile, asFolder} {
		wantError(t, repo.Probe(t.Context(), backend.Local(dir)), repo.ErrOccupied)
	}
}

func TestOfConcurrentCreationsOneWins(t *testing.T) {
	t.Parallel()
	store := backend.Local(t.TempDir())
	ids := make(chan string, 8)
	var all sync.WaitGroup
	for range cap(ids) {
		all.Go(func() {
			if r, err := repo.Init(t.Context(), store, repotest.Password, repo.CheapKDF); err == nil {
				ids <- r.Config().ID
			} else if !errors.Is(err, repo.ErrExists) {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if len(ids) != 1 || <-ids != repotest.Open(t, store).Config().ID || len(stored(t, store, backend.Key)) != 1 {
		t.Errorf("want one winner and its key alone; keys: %q", stored(t, store, backend.Key))
	}
}

func TestACreationThatWasCutShortCanBeRepeated(t *testing.T) {
	t.Parallel()
	store := backend.Local(t.TempDir())
	failing := repotest.Faulty{Backend: store, Before: repotest.Failing(repotest.Save, backend.Config)}
	_, err := repo.Init(t.Context(), failing, repotest.Password, repo.CheapKDF)
	wantError(t, err, repotest.ErrInjected)
	repotest.Init(t, store)
	if keys := stored(t, store, backend.Key); len(keys) != 1 {
		t.Errorf("keys: %q", keys)
	}
}

func TestChangePassword(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	store, files := storeOf(r), repotest.Files{"a": "kept"}
	snapshot := repotest.MustBackup(t, r, files)

	failing := repotest.Open(t, repotest.Faulty{Backend: store, Before: repotest.Failing(repotest.Save, backend.Key)})
	_, err := failing.ChangePassword(t.Context(), repotest.Password, "next", repo.CheapKDF)
	wantError(t, err, repotest.ErrInjected)
	restores(t, store, snapshot, files)

	if others := must(r.ChangePassword(t.Context(), repotest.Password, "next", repo.CheapKDF)); others != 0 {
		t.Errorf("%d other keys", others)
	}
	_, err = repo.Open(t.Context(), store, repotest.Password)
	wantError(t, err, repo.ErrWrongPassword)
	sameFiles(t, must(repotest.Restore(t.Context(), must(repo.Open(t.Context(), store, "next")), snapshot.Tree)), files)
}

func TestListingSurvivesADamagedSnapshot(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	bad, good := repotest.MustBackup(t, r, repotest.Files{"a": "1"}), repotest.MustBackup(t, r, repotest.Files{"a": "2"})
	repotest.FlipByte(t, filepath.Join(r.Location(), "snapshots", bad.ID.String()), 20)
	ok(t, os.WriteFile(filepath.Join(r.Location(), "snapshots", ".DS_Store"), nil, 0o600))
	snapshots, damaged, err := r.Snapshots(t.Context())
	if err != nil || len(snapshots) != 1 || snapshots[0].ID != good.ID || len(damaged) != 1 || damaged[0].File.Name != bad.ID.String() {
		t.Errorf("Snapshots() = %v, %v, %v", snapshots, damaged, err)
	}
}

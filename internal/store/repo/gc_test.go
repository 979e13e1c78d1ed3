package repo_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

var usualGC = repo.GCOptions{MaxUnused: repo.DefaultMaxUnused}

// litter makes a repository where two backups share content, the first is
// deleted, and a third was interrupted. It returns the second.
func litter(t *testing.T) (backend.Local, repo.Snapshot, repotest.Files) {
	r := repotest.New(t)
	shared := repotest.Noise(1, 200_000)
	first := repotest.MustBackup(t, r, repotest.Files{"shared": shared, "old": repotest.Noise(2, 100_000)})
	files := repotest.Files{"dir/shared": shared, "new": repotest.Noise(3, 50_000)}
	second := repotest.MustBackup(t, r, files)
	killed := repotest.Open(t, repotest.Faulty{Backend: storeOf(r), Before: repotest.Failing(repotest.Save, backend.Index)})
	_, err := repotest.Backup(t.Context(), killed, repotest.Files{"never": repotest.Noise(4, 300_000)})
	wantError(t, err, repotest.ErrInjected)
	ok(t, os.WriteFile(filepath.Join(r.Location(), "tmp", "davit-123"), make([]byte, 40_000), 0o600))
	ok(t, r.DeleteSnapshot(t.Context(), first.ID))
	return storeOf(r), second, files
}

func TestCleanUpFreesTheRestAndReportsTheBytes(t *testing.T) {
	t.Parallel()
	store, kept, files := litter(t)
	r, before := repotest.Open(t, store), sizeOf(t, store)
	dry := must(r.GC(t.Context(), repo.GCOptions{MaxUnused: repo.DefaultMaxUnused, DryRun: true}))
	if sizeOf(t, store) != before {
		t.Error("the dry run changed the repository")
	}

	result := must(r.GC(t.Context(), usualGC))
	if freed := before - sizeOf(t, store); result.FreedBytes != freed || freed < 440_000 || result.UnusedBytes != 0 {
		t.Errorf("freed %d bytes, and reported %+v", freed, result)
	}
	if off := dry.FreedBytes - result.FreedBytes; max(off, -off) > 2000 || dry.PacksDeleted != result.PacksDeleted || dry.PacksRepacked != 1 {
		t.Errorf("the dry run foretold %+v, not %+v", dry, result)
	}
	restores(t, store, kept, files)
	repotest.Restic(t, store.Location(), "check", "--read-data")

	counted, calls := counting(store)
	must(repotest.Open(t, counted).GC(t.Context(), usualGC))
	if calls.count(repotest.Save, backend.Index)+calls.count(repotest.Save, backend.Pack) > 0 {
		t.Errorf("a second clean-up wrote: %v", calls.calls)
	}
}

func TestAHandleFromBeforeACleanUpStaysCorrect(t *testing.T) {
	t.Parallel()
	store, kept, files := litter(t)
	reader, writer := repotest.Open(t, store), repotest.Open(t, store)
	ok(t, reader.LoadIndex(t.Context()))
	ok(t, writer.LoadIndex(t.Context()))
	must(repotest.Open(t, store).GC(t.Context(), usualGC))

	sameFiles(t, must(repotest.Restore(t.Context(), reader, kept.Tree)), files)
	freed := repotest.Files{"old": repotest.Noise(2, 100_000)}
	restores(t, store, repotest.MustBackup(t, writer, freed), freed)
}

func TestCleanUpMergesSmallPacksAndIndexes(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	r := repotest.New(t)
	for i := range 20 {
		repotest.MustBackup(t, r, repotest.Files{"a": fmt.Sprint(i)})
	}
	must(r.GC(t.Context(), usualGC))
	if packs, indexes := stored(t, storeOf(r), backend.Pack), stored(t, storeOf(r), backend.Index); len(packs) != 2 || len(indexes) != 1 {
		t.Errorf("%d packs and %d index files", len(packs), len(indexes))
	}
	isSound(t, storeOf(r))
}

func TestCleanUpKeepsTheGoodOneOfTwoCopies(t *testing.T) {
	t.Parallel()
	r, files := repotest.New(t), repotest.Files{"a": repotest.Noise(1, 5000)}
	rival := must(repotest.Open(t, storeOf(r)).NewWriter(t.Context()))
	must(repotest.SaveFiles(t.Context(), rival, files))
	snapshot := repotest.MustBackup(t, r, files)
	ok(t, rival.Flush(t.Context()))
	rival.Close()

	for i := range 4 { // two packs of data and two of trees
		store := clone(t, storeOf(r))
		repotest.FlipByte(t, stored(t, store, backend.Pack)[i], 20)
		restores(t, store, snapshot, files)
		must(repotest.Open(t, store).GC(t.Context(), usualGC))
		restores(t, store, snapshot, files)
		isSound(t, store)
	}
}

func TestCleanUpDeletesNothingWhileDamageHidesWhatIsNeeded(t *testing.T) {
	t.Parallel()
	original, kept, _ := litter(t)
	for name, damage := range map[string]func(backend.Local){
		"snapshot": func(store backend.Local) { repotest.FlipByte(t, stored(t, store, backend.Snapshot)[0], 20) },
		"tree":     func(store backend.Local) { repotest.Corrupt(t, repotest.Open(t, store), repo.TreeBlob, kept.Tree) },
	} {
		store := clone(t, original)
		damage(store)
		watched, calls := counting(store)
		_, err := repotest.Open(t, watched).GC(t.Context(), usualGC)
		if wantError(t, err, repo.ErrDamaged); calls.count(repotest.Remove, backend.Pack)+calls.count(repotest.Remove, backend.Index) > 0 {
			t.Errorf("with a damaged %s, files were deleted", name)
		}
	}
}

func TestCleanUpThatLostItsLockStops(t *testing.T) {
	t.Parallel()
	store, kept, files := litter(t)
	packs := len(stored(t, store, backend.Pack))
	r := repotest.Open(t, repotest.Faulty{Backend: store, After: func(op repotest.Op, f backend.File) error {
		if op == repotest.Save && f.Kind == backend.Index {
			return os.Remove(stored(t, store, backend.Lock)[0])
		}
		return nil
	}})
	_, err := r.GC(t.Context(), usualGC)
	if wantError(t, err, repo.ErrLockLost); len(stored(t, store, backend.Pack)) != packs {
		t.Error("packs were deleted without the lock")
	}
	restores(t, store, kept, files)
}

// forgetful leaves a file out of its first listings.
type forgetful struct {
	backend.Backend
	name  string
	times int
}

func (s *forgetful) List(ctx context.Context, kind backend.Kind) ([]backend.Entry, error) {
	entries, err := s.Backend.List(ctx, kind)
	if i := slices.IndexFunc(entries, func(e backend.Entry) bool { return e.Name == s.name }); i >= 0 && s.times > 0 {
		entries, s.times = slices.Delete(entries, i, i+1), s.times-1
	}
	return entries, err
}

func TestCleanUpLosesNothingThatAListingLeftOut(t *testing.T) {
	t.Parallel()
	original, kept, files := litter(t)
	pack, _ := repotest.Locate(t, repotest.Open(t, original), repo.DataBlob, repo.Hash([]byte(files["new"])))
	for _, dropDamaged := range []bool{false, true} {
		store := clone(t, original)
		r := repotest.Open(t, &forgetful{store, filepath.Base(pack), math.MaxInt})
		if result := must(r.GC(t.Context(), repo.GCOptions{DropDamaged: dropDamaged})); result.LostBlobs != 1 {
			t.Errorf("without a pack, it reported %+v", result)
		}
		if restores(t, store, kept, files); !dropDamaged {
			isSound(t, store)
		}
	}
	if _, err := repotest.Open(t, &forgetful{original, kept.ID.String(), 1}).GC(t.Context(), usualGC); err == nil {
		t.Error("it went on without a snapshot")
	}
	restores(t, original, kept, files)
}

// badSector fails every read that covers the first byte of a pack.
type badSector struct {
	backend.Backend
	pack string
}

func (s badSector) ReadAt(ctx context.Context, f backend.File, buf []byte, offset int64) error {
	if f.Name == s.pack && offset == 0 {
		return syscall.EIO
	}
	return s.Backend.ReadAt(ctx, f, buf, offset)
}

func TestABadSectorCostsOnlyTheChunkOnIt(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	snapshot := repotest.MustBackup(t, r, repotest.Files{"a": "on the sector", "b": "beside it"})
	spared := repo.Hash([]byte("beside it"))
	pack, _ := repotest.Locate(t, r, repo.DataBlob, spared)
	failing := repotest.Open(t, badSector{storeOf(r), filepath.Base(pack)})
	if lost := must(failing.Check(t.Context(), true, nil)).Lost[snapshot.ID]; !slices.Equal(lost, []string{"a"}) {
		t.Errorf("the check gave up on %q", lost)
	}
	must(failing.GC(t.Context(), repo.GCOptions{DropDamaged: true}))
	_, err := repotest.Open(t, storeOf(r)).Load(t.Context(), repo.DataBlob, spared)
	ok(t, err)
}

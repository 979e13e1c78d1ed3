package repo_test

import (
	"os"
	"slices"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestChecksNameWhatDamageTouches(t *testing.T) {
	t.Parallel()
	original := repotest.New(t)
	files := repotest.Files{"dir/one": "first file", "dir/two": "second file", "twin": "first file"}
	hit := repotest.MustBackup(t, original, files)
	others := repotest.Files{"other": "another backup"}
	spared := repotest.MustBackup(t, original, others)
	one, dir := repo.Hash([]byte("first file")), must(original.LoadTree(t.Context(), hit.Tree)).Find("dir").Subtree
	packOf := func(r *repo.Repository) string {
		path, _ := repotest.Locate(t, r, repo.DataBlob, one)
		return path
	}
	for name, c := range map[string]struct {
		damage func(*repo.Repository)
		lost   []string
		// silent damage takes reading the data to find.
		silent bool
	}{
		"a flipped bit":   {func(r *repo.Repository) { repotest.Corrupt(t, r, repo.DataBlob, one) }, []string{"dir/one", "twin"}, true},
		"a pack's header": {func(r *repo.Repository) { repotest.FlipByte(t, packOf(r), -10) }, nil, true},
		"a missing pack":  {func(r *repo.Repository) { ok(t, os.Remove(packOf(r))) }, []string{"dir/one", "dir/two", "twin"}, false},
		"a short pack":    {func(r *repo.Repository) { ok(t, os.Truncate(packOf(r), 50)) }, []string{"dir/two"}, false},
		"a folder":        {func(r *repo.Repository) { repotest.Corrupt(t, r, repo.TreeBlob, dir) }, []string{"dir"}, false},
		"the root":        {func(r *repo.Repository) { repotest.Corrupt(t, r, repo.TreeBlob, hit.Tree) }, []string{"."}, false},
		"an index":        {func(r *repo.Repository) { repotest.FlipByte(t, stored(t, storeOf(r), backend.Index)[0], 20) }, nil, false},
		"a missing index": {func(r *repo.Repository) { ok(t, os.Remove(stored(t, storeOf(r), backend.Index)[0])) }, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			store := clone(t, storeOf(original))
			r := repotest.Open(t, store)
			c.damage(r)
			expect := func(what string, findings repo.Findings, damaged bool, lost []string) {
				t.Helper()
				if damaged && len(findings.Damage) == 0 || !slices.Equal(findings.Lost[hit.ID], lost) || findings.Lost[spared.ID] != nil {
					t.Errorf("%s found %v, and lost %q; want %q", what, findings.Damage, findings.Lost, lost)
				}
			}
			expect("a full check", must(r.Check(t.Context(), true, nil)), true, c.lost)
			expect("verify", must(r.Verify(t.Context(), hit, nil)), c.lost != nil, c.lost)
			if !c.silent {
				expect("a quick check", must(r.Check(t.Context(), false, nil)), true, c.lost)
			}
			restores(t, store, spared, others)
			if c.lost == nil {
				restores(t, store, hit, files)
			}

			// The remedy that the report gives must work.
			if name == "a folder" || name == "the root" {
				ok(t, r.DeleteSnapshot(t.Context(), hit.ID))
			}
			must(r.GC(t.Context(), repo.GCOptions{MaxUnused: repo.DefaultMaxUnused, DropDamaged: true}))
			restores(t, store, repotest.MustBackup(t, r, files), files)
			isSound(t, store)
		})
	}
}

func TestABulkReadGoesOnPastDamage(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	repotest.MustBackup(t, r, repotest.Files{"a": "one", "b": "two", "c": "three"})
	ids := []repo.ID{repo.Hash([]byte("one")), repo.Hash([]byte("two")), repo.Hash([]byte("three")), repo.Hash([]byte("unknown"))}
	repotest.Corrupt(t, r, repo.DataBlob, ids[1])
	var good []string
	damaged := 0
	ok(t, r.LoadMany(t.Context(), repo.DataBlob, ids, func(_ repo.ID, data []byte, err error) error {
		if err == nil {
			good = append(good, string(data))
		} else {
			wantError(t, err, repo.ErrDamaged)
			damaged++
		}
		return nil
	}))
	if !slices.Equal(good, []string{"one", "three"}) || damaged != 2 {
		t.Errorf("read %q, with %d damaged", good, damaged)
	}
}

func TestAnOutageIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	repotest.MustBackup(t, r, repotest.Files{"a": "one"})
	down := repotest.Open(t, repotest.Faulty{Backend: storeOf(r), Before: repotest.Failing(repotest.ReadAt, backend.Pack)})
	_, err := down.Check(t.Context(), true, nil)
	wantError(t, err, repotest.ErrInjected)
	_, err = down.GC(t.Context(), repo.GCOptions{DropDamaged: true})
	wantError(t, err, repotest.ErrInjected)
	isSound(t, storeOf(r))
}

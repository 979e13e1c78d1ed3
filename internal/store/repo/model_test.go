package repo_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

// model is what a repository must hold after a random history.
type model struct {
	t       *testing.T
	random  *rand.Rand
	store   backend.Local
	repo    *repo.Repository // long-lived, like an operator's
	backups []modelBackup
}

type modelBackup struct {
	snapshot repo.Snapshot
	files    repotest.Files
}

func TestRandomHistoriesAgreeWithStockRestic(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			r := repotest.New(t)
			m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), store: storeOf(r), repo: r}
			steps := []func(){m.backUp, m.backUp, m.backUp, m.interruptBackup, m.delete, m.delete, m.cleanUp, m.interruptCleanUp}
			for i := range 40 {
				steps[m.random.IntN(len(steps))]()
				if i == 20 {
					repotest.Restic(t, m.store.Location(), "prune")
				}
				for _, b := range m.backups {
					sameFiles(t, must(repotest.Restore(t.Context(), m.repo, b.snapshot.Tree)), b.files)
				}
			}
			m.backUp()
			m.compareWithRestic()
		})
	}
}

// randomFiles draws on few contents, so that backups share many.
func (m *model) randomFiles() repotest.Files {
	files := repotest.Files{}
	for range 1 + m.random.IntN(8) {
		content := m.random.IntN(30)
		files[fmt.Sprintf("d%d/f%d", m.random.IntN(3), m.random.IntN(4))] = strings.Repeat(repotest.Noise(byte(content), content*300), 1+content%2)
	}
	return files
}

func (m *model) backUp() {
	files := m.randomFiles()
	m.backups = append(m.backups, modelBackup{repotest.MustBackup(m.t, m.repo, files), files})
}

// failing opens the repository so that its nth change is refused, but for those to locks.
func (m *model) failing(n int) *repo.Repository {
	faulty, _ := fault{lasts: true}.at(n, m.store)
	hook := faulty.Before
	faulty.Before = func(op repotest.Op, f backend.File) error {
		if f.Kind == backend.Lock {
			return nil
		}
		return hook(op, f)
	}
	return repotest.Open(m.t, faulty)
}

func (m *model) interruptBackup() {
	files := m.randomFiles()
	if snapshot, err := repotest.Backup(m.t.Context(), m.failing(1+m.random.IntN(4)), files); err == nil {
		m.backups = append(m.backups, modelBackup{snapshot, files})
	}
}

func (m *model) delete() {
	if len(m.backups) > 0 {
		i := m.random.IntN(len(m.backups))
		ok(m.t, m.repo.DeleteSnapshot(m.t.Context(), m.backups[i].snapshot.ID))
		m.backups = slices.Delete(m.backups, i, i+1)
	}
}

func (m *model) cleanUp() {
	must(m.repo.GC(m.t.Context(), repo.GCOptions{MaxUnused: m.random.Float64()}))
	isSound(m.t, m.store)
}

func (m *model) interruptCleanUp() {
	if _, err := m.failing(1+m.random.IntN(10)).GC(m.t.Context(), repo.GCOptions{}); err != nil {
		wantError(m.t, err, repotest.ErrInjected)
	}
}

func (m *model) compareWithRestic() {
	t, location := m.t, m.store.Location()
	var listed []struct{ ID repo.ID }
	ok(t, json.Unmarshal([]byte(repotest.Restic(t, location, "snapshots", "--json", "--no-lock")), &listed))
	got, want := map[repo.ID]bool{}, map[repo.ID]bool{}
	for _, s := range listed {
		got[s.ID] = true
	}
	for _, b := range m.backups {
		want[b.snapshot.ID] = true
	}
	if !maps.Equal(got, want) {
		t.Errorf("restic lists %v, want %v", got, want)
	}

	// From the same state, both clean-ups must keep exactly the same blobs.
	theirs := clone(t, m.store).Location()
	repotest.Restic(t, theirs, "prune", "--max-unused", "0")
	must(m.repo.GC(t.Context(), repo.GCOptions{}))
	blobs := func(location string) []string {
		return slices.Sorted(strings.Lines(repotest.Restic(t, location, "list", "blobs", "--no-lock")))
	}
	if ours, theirs := blobs(location), blobs(theirs); !slices.Equal(ours, theirs) {
		t.Errorf("we keep %d blobs, and restic %d", len(ours), len(theirs))
	}
	repotest.Restic(t, location, "check", "--read-data", "--no-lock")
	oldest, target := m.backups[0], t.TempDir()
	repotest.Restic(t, location, "restore", oldest.snapshot.ID.String(), "--target", target, "--no-lock")
	sameFiles(t, repotest.ReadFolder(t, target), oldest.files)
}

package repo_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

// fault is a way for one write or delete to go wrong.
type fault struct {
	name string
	// arrives is set if the store made the change, and only the answer was lost.
	arrives bool
	// lasts is set if all later changes fail too, which is what a crash looks like.
	lasts bool
}

var faults = []fault{{"crash", false, true}, {"refused", false, false}, {"unanswered", true, false}}

// at returns a store whose nth write or delete has the fault, and whether that was reached.
func (f fault) at(n int, store backend.Backend) (faulty repotest.Faulty, reached func() bool) {
	var mu sync.Mutex
	changes := 0
	hook := func(op repotest.Op, _ backend.File) error {
		mu.Lock()
		defer mu.Unlock()
		if op != repotest.Save && op != repotest.Remove {
			return nil
		}
		if changes++; changes == n || f.lasts && changes > n {
			return repotest.ErrInjected
		}
		return nil
	}
	if faulty = (repotest.Faulty{Backend: store, Before: hook}); f.arrives {
		faulty = repotest.Faulty{Backend: store, After: hook}
	}
	return faulty, func() bool { return changes >= n }
}

// sweep fails each write and delete of an operation in turn, on a copy of a littered repository.
func sweep(t *testing.T, atLeast int, operation func(context.Context, *repo.Repository) error, judge func(*testing.T, backend.Local, error)) {
	original, kept, files := litter(t)
	for _, f := range faults {
		for n := 1; ; n++ {
			store := clone(t, original)
			faulty, reached := f.at(n, store)
			err := operation(t.Context(), repotest.Open(t, faulty))
			if !reached() {
				if ok(t, err); n <= atLeast {
					t.Errorf("the operation made only %d changes", n-1)
				}
				break
			}
			t.Run(fmt.Sprint(f.name, n), func(t *testing.T) {
				t.Parallel()
				removeAll(t, store, backend.Lock) // their process would be dead
				restores(t, store, kept, files)
				isSound(t, store)
				// Without a lock restic does not pause, and nothing else is running.
				repotest.Restic(t, store.Location(), "check", "--read-data", "--no-lock")
				judge(t, store, err)

				r := repotest.Open(t, store)
				ok(t, operation(t.Context(), r))
				if result := must(r.GC(t.Context(), repo.GCOptions{})); result.UnusedBytes > 0 {
					t.Errorf("the next clean-up left %+v", result)
				}
				restores(t, store, kept, files)
				isSound(t, store)
			})
		}
	}
}

func TestEveryWriteAndDeleteOfABackupMayFail(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	files := repotest.Files{"dir/shared": repotest.Noise(1, 200_000), "dir/fresh": repotest.Noise(9, 10_000)}
	// A lock, the adopted packs' index, two packs, their index, the snapshot, and the lock again.
	sweep(t, 7, func(ctx context.Context, r *repo.Repository) error {
		_, err := repotest.Backup(ctx, r, files)
		return err
	}, func(t *testing.T, store backend.Local, failure error) {
		snapshots, _, err := repotest.Open(t, store).Snapshots(t.Context())
		if ok(t, err); (len(snapshots) == 2) != (failure == nil) {
			t.Fatalf("the backup ended with %v, and there are %d snapshots", failure, len(snapshots))
		}
		if failure == nil {
			restores(t, store, snapshots[1], files)
		}
	})
}

func TestEveryWriteAndDeleteOfACleanUpMayFail(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	sweep(t, 12, func(ctx context.Context, r *repo.Repository) error {
		_, err := r.GC(ctx, repo.GCOptions{})
		return err
	}, func(t *testing.T, _ backend.Local, failure error) {
		if failure != nil {
			wantError(t, failure, repotest.ErrInjected)
		}
	})
}

package repo

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"davit.dev/davit/internal/store/backend"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// unwritable is a store that can be made to refuse writes.
type unwritable struct {
	backend.Backend
	refuse atomic.Bool
}

func (s *unwritable) Save(ctx context.Context, f backend.File, data []byte) error {
	if s.refuse.Load() {
		return errors.New("outage")
	}
	return s.Backend.Save(ctx, f, data)
}

func newTestRepository(t testing.TB) *Repository {
	t.Helper()
	// These make channels that outlive a test, so they must not be born in a synctest bubble.
	surviveProbes()
	_, _ = decodeDocument(encoder().EncodeAll([]byte("{}"), []byte{compressedJSON}))
	r, err := Init(t.Context(), &unwritable{Backend: backend.Local(t.TempDir())}, "password", CheapKDF)
	check(t, err)
	return r
}

func tryLock(t testing.TB, r *Repository, mode LockMode) error {
	_, unlock, err := newRepository(r.store, r.key, r.config).Lock(t.Context(), mode)
	if err == nil {
		unlock()
	}
	return err
}

func lockFiles(t testing.TB, r *Repository) []storedFile {
	t.Helper()
	files, err := r.list(t.Context(), backend.Lock)
	check(t, err)
	return files
}

func TestOnlyAnExclusiveLockConflicts(t *testing.T) {
	t.Parallel()
	r := newTestRepository(t)
	modes := []LockMode{ReadOnly, Shared, Exclusive}
	for _, held := range modes {
		_, unlock, err := r.Lock(t.Context(), held)
		check(t, err)
		for _, wanted := range modes {
			if err := tryLock(t, r, wanted); errors.Is(err, ErrLocked) != (held == Exclusive || wanted == Exclusive) {
				t.Errorf("mode %d beside mode %d: %v", wanted, held, err)
			}
		}
		unlock()
	}
	if left := lockFiles(t, r); len(left) > 0 {
		t.Errorf("%d locks left", len(left))
	}
}

func TestRivalsNeverHoldTheExclusiveLockTogether(t *testing.T) {
	t.Parallel()
	r := newTestRepository(t)
	r.LockWait = 5 * time.Minute
	var holders atomic.Int32
	var rivals sync.WaitGroup
	for range 4 {
		rivals.Go(func() {
			_, unlock, err := r.Lock(t.Context(), Exclusive)
			if err != nil {
				t.Error(err)
				return
			}
			defer unlock()
			defer holders.Add(-1)
			if holders.Add(1) > 1 || tryLock(t, r, Shared) == nil {
				t.Error("two hold the lock")
			}
		})
	}
	rivals.Wait()
}

func TestADeadLockExpiresUnaidedAndALiveOneIsRespected(t *testing.T) {
	t.Parallel()
	ended := exec.Command("go", "version")
	check(t, ended.Run())
	dead, remote, contained, namesake := self(), self(), self(), self()
	namesake.MachineID, namesake.PID = "another", ended.Process.Pid
	dead.PID = ended.Process.Pid
	remote.Hostname, remote.PID = "elsewhere", dead.PID
	contained.PIDNamespace, contained.PID = "pid:[1]", dead.PID
	restic := holder{Hostname: dead.Hostname, PID: dead.PID}
	for name, c := range map[string]struct {
		holder holder
		age    time.Duration
		davits bool
		stale  bool
	}{
		"live here":             {self(), 0, true, false},
		"dead here":             {dead, 0, true, true},
		"elsewhere":             {remote, 0, true, false},
		"in another container":  {contained, 0, true, false},
		"on a namesake machine": {namesake, 0, true, false},

		"restic's, perhaps in a container with this host's name": {restic, 25 * time.Minute, false, false},
		"restic's, and old":                {restic, 31 * time.Minute, false, true},
		"restic's, from a clock far ahead": {restic, -time.Hour, false, false},
	} {
		lock := lockFile{Time: time.Now().Add(-c.age), Exclusive: true, holder: c.holder}
		if c.davits {
			lock.LifetimeSeconds = int(lockLifetime / time.Second)
		}
		if lock.stale() != c.stale {
			t.Errorf("%s: stale is %v", name, lock.stale())
		}
		if c.davits && !c.stale {
			continue // It is watched for its lifetime, as other tests show.
		}
		for _, mode := range []LockMode{Shared, ReadOnly} {
			r := newTestRepository(t)
			document, _ := json.Marshal(lock)
			_, err := r.saveDocument(t.Context(), backend.Lock, document)
			check(t, err)
			if err := tryLock(t, r, mode); (err == nil) != c.stale || (len(lockFiles(t, r)) == 0) != c.stale {
				t.Errorf("%s, mode %d: %v, with %d locks left", name, mode, err, len(lockFiles(t, r)))
			}
		}
	}
}

// leaveLock writes the lock of a davit on another machine, whose clock is off by skew.
func leaveLock(t *testing.T, r *Repository, exclusive bool, skew time.Duration) ID {
	t.Helper()
	document, _ := json.Marshal(lockFile{
		Time: time.Now().Add(skew), Exclusive: exclusive, holder: holder{Hostname: "pod", PID: 1},
		LifetimeSeconds: int(lockLifetime / time.Second), Owner: owner{"another", "call"},
	})
	id, err := r.saveDocument(t.Context(), backend.Lock, document)
	check(t, err)
	return id
}

func TestADeadDavitElsewhereIsWaitedOut(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(*testing.T, *Repository)
		mode  LockMode
	}{
		"a clean-up": {func(t *testing.T, r *Repository) { leaveLock(t, r, true, 0) }, Shared},
		"a backup":   {func(t *testing.T, r *Repository) { leaveLock(t, r, false, 0) }, Exclusive},
		"two with clocks far off": {func(t *testing.T, r *Repository) {
			leaveLock(t, r, false, time.Hour)
			leaveLock(t, r, false, -time.Hour)
		}, Exclusive},
		"on a full disk": {func(t *testing.T, r *Repository) { check(t, r.save(t.Context(), lockFileOf(Hash(nil)), nil)) }, ReadOnly},
	} {
		r := newTestRepository(t)
		synctest.Test(t, func(t *testing.T) {
			c.leave(t, r)
			began := time.Now()
			err := tryLock(t, r, c.mode)
			if took := time.Since(began); err != nil || took < lockLifetime || took > 30*time.Second || len(lockFiles(t, r)) > 0 {
				t.Errorf("%s: %v after %v, with %d locks left", name, err, took, len(lockFiles(t, r)))
			}
		})
	}
}

func TestALiveDavitElsewhereIsRespectedWhateverItsClockSays(t *testing.T) {
	for _, wait := range []time.Duration{0, 2 * lockLifetime} {
		r := newTestRepository(t)
		r.LockWait = wait
		synctest.Test(t, func(t *testing.T) {
			id, refused := leaveLock(t, r, true, -time.Hour), make(chan error)
			go func() { _, _, err := r.Lock(t.Context(), Shared); refused <- err }()
			for {
				select {
				case err := <-refused:
					if !errors.Is(err, ErrLocked) || len(lockFiles(t, r)) != 1 {
						t.Errorf("waiting for %v gave %v", wait, err)
					}
					return
				case <-time.After(refreshEvery):
					old := id
					id = leaveLock(t, r, true, -time.Hour)
					check(t, os.Remove(filepath.Join(r.Location(), "locks", old.String())))
				}
			}
		})
	}
}

func TestARerunRemovesADeadSharedLockWithoutWaitingForIt(t *testing.T) {
	r := newTestRepository(t)
	synctest.Test(t, func(t *testing.T) {
		old, then := leaveLock(t, r, false, 0), time.Now().Add(-time.Hour)
		check(t, os.Chtimes(filepath.Join(r.Location(), "locks", old.String()), then, then))
		leaveLock(t, r, false, 0)
		began := time.Now()
		_, unlock, err := r.Lock(t.Context(), Shared)
		check(t, err)
		if took, n := time.Since(began), len(lockFiles(t, r)); took > 0 || n != 2 {
			t.Errorf("the lock took %v, and is one of %d", took, n)
		}
		time.Sleep(2 * time.Minute) // as long as a live holder sits out an outage
		synctest.Wait()
		if n := len(lockFiles(t, r)); n != 2 {
			t.Errorf("a lock in nobody's way was removed early, leaving %d", n)
		}
		time.Sleep(tidyAfter)
		unlock()
		if left := lockFiles(t, r); len(left) > 0 {
			t.Errorf("%d locks left", len(left))
		}
	})
}

// distant is a store whose every answer takes a while.
type distant struct {
	backend.Backend
	delay func(backend.File) time.Duration
}

func (s distant) wait(ctx context.Context, f backend.File) error {
	select {
	case <-time.After(s.delay(f)):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (s distant) Save(ctx context.Context, f backend.File, data []byte) error {
	if err := s.wait(ctx, f); err != nil {
		return err
	}
	return s.Backend.Save(ctx, f, data)
}

func (s distant) Load(ctx context.Context, f backend.File) ([]byte, error) {
	if err := s.wait(ctx, f); err != nil {
		return nil, err
	}
	return s.Backend.Load(ctx, f)
}

func (s distant) Remove(ctx context.Context, f backend.File) error {
	if err := s.wait(ctx, f); err != nil {
		return err
	}
	return s.Backend.Remove(ctx, f)
}

func TestALongWriteEndsOnASaturatedLink(t *testing.T) {
	r := newTestRepository(t)
	synctest.Test(t, func(t *testing.T) {
		r.store = distant{r.store, func(f backend.File) time.Duration {
			return map[backend.Kind]time.Duration{backend.Lock: 4 * time.Second, backend.Snapshot: time.Minute}[f.Kind]
		}}
		ctx, unlock, err := r.Lock(t.Context(), Shared)
		check(t, err)
		defer unlock()
		lapsed, err := r.lockIn(ctx).whileTrusted(ctx, func(ctx context.Context) error {
			_, err := r.saveDocument(ctx, backend.Snapshot, []byte("{}"))
			return err
		})
		if lapsed || err != nil {
			t.Errorf("lapsed: %v, with %v", lapsed, err)
		}
	})
}

func TestADistantReaderCatchesUpWithManyHolders(t *testing.T) {
	r := newTestRepository(t)
	synctest.Test(t, func(t *testing.T) {
		for range 5 {
			_, unlock, err := r.Lock(t.Context(), Shared)
			check(t, err)
			defer unlock()
		}
		far := newRepository(distant{r.store, func(backend.File) time.Duration { return 1100 * time.Millisecond }}, r.key, r.config)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, unlock, err := far.Lock(ctx, Shared)
		check(t, err)
		unlock()
	})
}

// pausing is the store of a process that is paused as it writes a snapshot, and then finds no answer about its lock.
type pausing struct {
	backend.Backend
	lock   *heldLock
	paused atomic.Bool
}

func (s *pausing) Save(ctx context.Context, f backend.File, data []byte) error {
	if f.Kind == backend.Snapshot {
		s.paused.Store(true)
		s.lock.grant.Store(&grant{time.Now().Add(-time.Minute), lockLifetime})
	}
	return s.Backend.Save(context.WithoutCancel(ctx), f, data)
}

func (s *pausing) Load(ctx context.Context, f backend.File) ([]byte, error) {
	if s.paused.Load() && f.Kind == backend.Lock {
		return nil, errors.New("outage")
	}
	return s.Backend.Load(ctx, f)
}

func TestALateSnapshotIsWithdrawnUnlessTheLockIsConfirmed(t *testing.T) {
	t.Parallel()
	r := newTestRepository(t)
	store := &pausing{Backend: r.store}
	r.store = store
	ctx, unlock, err := r.Lock(t.Context(), Shared)
	check(t, err)
	defer unlock()
	store.lock = r.lockIn(ctx)
	_, err = (&Writer{repo: r, ctx: ctx}).publish(ctx, []byte("{}"))
	if left, _ := r.list(t.Context(), backend.Snapshot); err == nil || len(left) > 0 {
		t.Errorf("it gave %v, and left %d snapshots", err, len(left))
	}
}

// cutOff is a store that takes no lock while it is cut off, and holds up the deletes of packs until then.
type cutOff struct {
	backend.Backend
	until   time.Time
	deletes atomic.Int32
}

func (s *cutOff) Save(ctx context.Context, f backend.File, data []byte) error {
	if time.Now().Before(s.until) {
		return errors.New("outage")
	}
	return s.Backend.Save(ctx, f, data)
}

func (s *cutOff) Remove(ctx context.Context, f backend.File) error {
	if f.Kind != backend.Pack {
		return s.Backend.Remove(ctx, f)
	}
	select {
	case <-time.After(time.Until(s.until)):
		s.deletes.Add(1)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func TestADeleteThatIsHeldUpStopsBeforeARivalMayBegin(t *testing.T) {
	for outage, want := range map[time.Duration]int32{14 * time.Second: 1, lockLifetime: 0} {
		r := newTestRepository(t)
		synctest.Test(t, func(t *testing.T) {
			store := &cutOff{Backend: r.store}
			r.store = store
			ctx, unlock, err := r.Lock(t.Context(), Exclusive)
			check(t, err)
			defer unlock()
			store.until = time.Now().Add(outage)
			err = (&collector{Repository: r}).destroy(ctx, fileOf(backend.Pack, ID{}))
			time.Sleep(outage)
			if got := store.deletes.Load(); got != want || (err == nil) != (want == 1) {
				t.Errorf("an outage of %v let %d deletes land, and gave %v", outage, got, err)
			}
		})
	}
}

func TestAHolderThatComesBackGoesOnOnlyIfNobodyTookOver(t *testing.T) {
	for _, takenOver := range []bool{false, true} {
		r := newTestRepository(t)
		synctest.Test(t, func(t *testing.T) {
			ctx, unlock, err := r.Lock(t.Context(), Shared)
			check(t, err)
			defer unlock()
			r.store.(*unwritable).refuse.Store(true)
			time.Sleep(time.Minute + time.Second)
			if takenOver {
				check(t, r.remove(ctx, lockFileOf(lockFiles(t, r)[0].id)))
			}
			r.store.(*unwritable).refuse.Store(false)
			ran := false
			err = r.lockIn(ctx).fenced(ctx, func(context.Context) error { ran = true; return nil })
			if ran == takenOver || errors.Is(err, ErrLockLost) != takenOver {
				t.Errorf("taken over: %v; the step ran: %v, with %v", takenOver, ran, err)
			}
		})
	}
}

func TestALockOutlastsAnOutage(t *testing.T) {
	r := newTestRepository(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, unlock, err := r.Lock(t.Context(), Shared)
		check(t, err)
		defer unlock()
		r.store.(*unwritable).refuse.Store(true) // a short outage does no harm
		time.Sleep(10 * time.Minute)
		r.store.(*unwritable).refuse.Store(false)
		time.Sleep(time.Minute)
		synctest.Wait()
		check(t, r.confirmLock(ctx))
		if err := tryLock(t, r, Exclusive); !errors.Is(err, ErrLocked) || len(lockFiles(t, r)) != 1 {
			t.Errorf("a rival got %v, beside %d locks", err, len(lockFiles(t, r)))
		}
	})
}

func TestALockThatCannotBeRefreshedIsGivenUpBeforeItIsStale(t *testing.T) {
	r := newTestRepository(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, unlock, err := r.Lock(t.Context(), Shared)
		check(t, err)
		defer unlock()
		r.store.(*unwritable).refuse.Store(true)
		time.Sleep(staleAfter - 5*time.Minute)
		if cause := context.Cause(ctx); !errors.Is(cause, ErrLockLost) {
			t.Errorf("the context's cause is %v", cause)
		}
	})
}

func TestAWriterThatLostItsLockDoesNotCommit(t *testing.T) {
	t.Parallel()
	r := newTestRepository(t)
	w, err := r.NewWriter(t.Context())
	check(t, err)
	defer w.Close()
	root, err := w.SaveTree(t.Context(), nil)
	check(t, err)
	check(t, r.remove(t.Context(), fileOf(backend.Lock, lockFiles(t, r)[0].id)))
	if err := w.Commit(t.Context(), &Snapshot{Tree: root}); !errors.Is(err, ErrLockLost) {
		t.Errorf("Commit gave %v", err)
	}
	if snapshots, _, _ := r.Snapshots(t.Context()); len(snapshots) > 0 {
		t.Error("a snapshot was written")
	}
}

// sleepy is the store of a machine that sleeps for an hour at each delete of a pack.
type sleepy struct {
	backend.Backend
	lock    *heldLock
	deletes atomic.Int32
}

func (s *sleepy) Remove(ctx context.Context, f backend.File) error {
	if f.Kind == backend.Pack {
		s.deletes.Add(1)
		s.lock.grant.Store(&grant{time.Now().Add(-time.Hour), lockLifetime})
	}
	return s.Backend.Remove(ctx, f)
}

func TestACleanUpThatSleptPastItsLockStartsNoMoreDeletes(t *testing.T) {
	t.Parallel()
	r := newTestRepository(t)
	store := &sleepy{Backend: r.store}
	r.store = store
	ctx, unlock, err := r.Lock(t.Context(), Exclusive)
	check(t, err)
	defer unlock()
	store.lock = r.lockIn(ctx)
	err = (&collector{Repository: r}).removeFiles(ctx, backend.Pack, make([]storedFile, 4*requests), new(int))
	if n := store.deletes.Load(); !errors.Is(err, ErrLockLost) || n > requests {
		t.Errorf("it made %d deletes, and ended with %v", n, err)
	}
}

package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/report"
)

// progressEvery is how often a runner stores the record, for `migrate status`.
const progressEvery = 2 * time.Second

// A Runner is the command that holds the migration's lease, or died holding it.
type Runner struct {
	ID      string `json:"id"`
	Command string `json:"command"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
}

func (r *Runner) String() string {
	return fmt.Sprintf("%s, process %d on %s", r.Command, r.PID, r.Host)
}

var errTakenOver = errors.New("another davit has taken this migration over; see `davit migrate status`")

// IsTakenOver reports whether this run may no longer act, as told by err or by the lease.
func IsTakenOver(ctx context.Context, err error) bool {
	return errors.Is(err, errTakenOver) || errors.Is(context.Cause(ctx), errTakenOver) || lease.Check(ctx) != nil
}

func (s *Store) subject() lease.Subject {
	return lease.Subject{Namespace: s.namespace, Name: "davit-" + s.configMapName(), Title: "migration " + s.name}
}

// RunnerDied reports whether the record names a runner that does not hold the lease.
func (s *Store) RunnerDied(ctx context.Context) bool {
	if s.record.Runner == nil {
		return false
	}
	state, err := lease.Inspect(ctx, s.client, s.subject())
	return err == nil && state != lease.Held
}

// acquire takes the migration's lease, unless this store has it. Close gives it up.
func (s *Store) acquire(ctx context.Context, command string) (err error) {
	if s.lease != nil {
		return nil
	}
	s.lease, err = lease.Acquire(ctx, s.client,
		lease.Request{Subjects: []lease.Subject{s.subject()}, Purpose: command, CreateNamespace: true})
	if busy, ok := errors.AsType[*lease.BusyError](err); ok {
		return report.Refusef("migration %s is being run by %s: wait for it to end, or interrupt it", s.name, busy.Holder)
	} else if apierrors.IsForbidden(err) {
		return report.Refusef("%w; with --record-namespace, name one in which you may manage ConfigMaps and Leases", err)
	}
	return err
}

// Close gives the lease up.
func (s *Store) Close() {
	if s.lease != nil {
		s.lease.Release()
	}
}

// LoadIdle loads the record once no other process runs the migration. Where
// none has, it takes no lease yet, so that a refusal writes nothing.
func (s *Store) LoadIdle(ctx context.Context, command string) error {
	if err := s.Load(ctx); err != nil || s.record.Runner == nil {
		return err
	}
	if err := s.acquire(ctx, command); err != nil {
		return err
	}
	return s.Load(ctx)
}

// Hold makes this process the runner, unless the record has changed since it was
// loaded. The context that it returns ends if another process takes over.
func (s *Store) Hold(ctx context.Context, command string) (_ context.Context, release func(outcome error) error, _ error) {
	if err := s.acquire(ctx, command); err != nil {
		return nil, nil, err
	}
	guarded, unguard := s.lease.Guard(ctx)
	host, _ := os.Hostname()
	s.me = &Runner{ID: rand.Text(), Command: command, Host: host, PID: os.Getpid()}
	if err := s.Update(guarded, func(r *Record) { r.Runner, r.Error = s.me, "" }); err != nil {
		unguard()
		return nil, nil, report.Refuse(err)
	}
	held, cancel := context.WithCancelCause(guarded)
	storing, stopStoring := context.WithCancel(held)
	var storer sync.WaitGroup
	storer.Go(func() {
		// It ends with its context. A write that fails for another reason is made up for by the next.
		_ = wait.PollUntilContextCancel(storing, progressEvery, false, func(ctx context.Context) (bool, error) {
			if err := s.Update(ctx, func(*Record) {}); errors.Is(err, errTakenOver) {
				cancel(err)
			}
			return false, nil
		})
	})
	return held, func(outcome error) error {
		defer unguard()
		defer cancel(nil)
		stopStoring()
		storer.Wait()
		return s.Update(held, func(r *Record) {
			if r.Runner = nil; outcome != nil {
				r.Error = fmt.Sprintf("%.4000s", outcome)
			}
			for _, v := range r.Volumes {
				v.Progress = nil
			}
		})
	}, nil
}

package lease

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"davit.dev/davit/internal/kube/cluster"
)

// ErrLost is wrapped by the cause with which a guarded context ends when another
// process may have taken over. Nothing more may be written then.
var ErrLost = errors.New("lost the lease")

// A Hold is a set of leases that this process renews until Release.
type Hold struct {
	client  *cluster.Client
	entries map[Subject]*entry
	// oldest is no later than any entry's last renewal. While it is recent, a check need not look at them.
	oldest atomic.Pointer[time.Time]
	// held ends when a lease is lost, or all are released. It outlives the
	// request's context, to cover the tidying up after an interruption.
	held    context.Context
	end     context.CancelCauseFunc
	release func()
}

func newHold(ctx context.Context, client *cluster.Client, entries []*entry) *Hold {
	h := &Hold{client: client, entries: make(map[Subject]*entry, len(entries))}
	h.oldest.Store(new(time.Time))
	h.held, h.end = context.WithCancelCause(cluster.Unfenced(context.WithoutCancel(ctx)))
	var renewing sync.WaitGroup
	for _, e := range entries {
		h.entries[e.Subject] = e
		renewing.Go(func() { h.end(e.keep(h.held)) })
	}
	h.release = sync.OnceFunc(func() {
		h.end(nil)
		renewing.Wait()
		release(ctx, client, entries)
	})
	if k, kept := ctx.Value(keeperKey{}).(*keeper); kept {
		k.note(h)
	}
	return h
}

// Release gives the leases up. Calling it again is harmless.
func (h *Hold) Release() { h.release() }

type holdsKey struct{}

func holdsOf(ctx context.Context) []*Hold {
	holds, _ := ctx.Value(holdsKey{}).([]*Hold)
	return holds
}

// Guard derives a context that also ends when a lease is lost or released. No
// write to any cluster passes under it after a loss, even through context.WithoutCancel.
func (h *Hold) Guard(ctx context.Context) (context.Context, context.CancelFunc) {
	if holds := holdsOf(ctx); !slices.Contains(holds, h) {
		holds = append(slices.Clip(holds), h)
		ctx = cluster.Fenced(context.WithValue(ctx, holdsKey{}, holds), func() error { return check(holds) })
	}
	ctx, end := context.WithCancelCause(ctx)
	if cause := context.Cause(h.held); cause != nil {
		end(cause) // AfterFunc would do it a moment too late.
	}
	stop := context.AfterFunc(h.held, func() { end(context.Cause(h.held)) })
	return ctx, func() { stop(); end(nil) }
}

func heldUnder(ctx context.Context, client *cluster.Client, subject Subject) bool {
	return slices.ContainsFunc(holdsOf(ctx), func(h *Hold) bool {
		return h.client == client && h.held.Err() == nil && h.entries[subject] != nil
	})
}

// Check returns nil if the leases that guard ctx are still this run's, and will
// be for some seconds yet. Writes to the API server ask it by themselves; call
// it before destroying anything in another way, as through a mover.
func Check(ctx context.Context) error { return check(holdsOf(ctx)) }

func check(holds []*Hold) error {
	for _, h := range holds {
		if h.held.Err() == nil && silenceSince(*h.oldest.Load()) >= giveUpAfter {
			h.endIfOverdue()
		}
		if cause := context.Cause(h.held); errors.Is(cause, ErrLost) {
			return cause
		}
	}
	return nil
}

func (h *Hold) endIfOverdue() {
	oldest := time.Now()
	for _, e := range h.entries {
		if renewed := *e.renewed.Load(); renewed.Before(oldest) {
			oldest = renewed
		}
		if err := e.overdue(); err != nil {
			h.end(err)
			return
		}
	}
	h.oldest.Store(&oldest)
}

// silenceSince goes by both clocks, since the monotonic one stands still while a machine sleeps.
func silenceSince(t time.Time) time.Duration { return max(time.Since(t), time.Since(t.Round(0))) }

func (e *entry) overdue() error {
	if silence := silenceSince(*e.renewed.Load()); silence >= giveUpAfter {
		return e.lost(fmt.Errorf("it was not renewed for %v", silence.Round(time.Second)))
	}
	return nil
}

func (e *entry) lost(why error) error {
	return fmt.Errorf("%w on %s, so another run may have taken over (%w); run the command again", ErrLost, e.Title, why)
}

// keep renews the Lease until ctx ends or it is lost.
func (e *entry) keep(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, renewEvery, false, func(ctx context.Context) (bool, error) {
		return false, e.renew(ctx)
	})
}

// renew fails only if the Lease is lost.
func (e *entry) renew(ctx context.Context) error {
	if err := e.overdue(); err != nil {
		return err
	}
	started := time.Now()
	ctx, cancel := context.WithDeadline(cluster.Urgent(ctx), e.renewed.Load().Add(giveUpAfter))
	defer cancel()
	_, err := cluster.Leases.Merge(ctx, e.client, e.Namespace, e.Name, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{UID: e.held.UID},
		Spec:       coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	})
	switch {
	case err == nil:
		e.renewed.Store(&started)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsInvalid(err), e.overdue() != nil:
		return e.lost(err)
	}
	return nil
}

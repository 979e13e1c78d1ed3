package backend

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"davit.dev/davit/internal/model/retry"
)

// transientError is a failure that may pass. It wraps nothing, so that a cut
// connection's io.ErrUnexpectedEOF is never taken for a short file.
type transientError string

func (e transientError) Error() string { return string(e) }

// retryPolicy is how long failures are retried.
type retryPolicy struct {
	firstPause, longestPause time.Duration
	// unproven applies until the store has answered once, so that a wrong address fails quickly.
	unproven, proven time.Duration
}

var defaultRetries = retryPolicy{
	firstPause: 60 * time.Millisecond, longestPause: 6 * time.Second,
	unproven: 3 * time.Second, proven: 2 * time.Minute,
}

// retrying repeats calls that fail with a transientError, with exponential backoff.
type retrying struct {
	Backend
	policy retryPolicy

	mu       sync.Mutex // guards the fields below
	answered bool
	// gaveUp is when a call last ran out of time. The calls just after it
	// only tidy up, and do not sit out the same outage again.
	gaveUp time.Time
}

func withRetries(b Backend, p retryPolicy) Backend { return &retrying{Backend: b, policy: p} }

func (r *retrying) do(ctx context.Context, call func() error) error {
	var since time.Time
	attempts := 0
	return retry.Until(ctx, retry.Doubling(r.policy.firstPause, r.policy.longestPause), func() (bool, error) {
		err := call()
		if !errors.As(err, new(transientError)) {
			if ctx.Err() == nil {
				r.noteAnswer()
			}
			return true, err
		}
		if attempts++; attempts == 1 {
			since = time.Now()
		}
		if r.givesUp(since) {
			return true, fmt.Errorf("%w (attempt %d); check the store's address and health, and run the command again", err, attempts)
		}
		return false, nil
	})
}

func (r *retrying) noteAnswer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered, r.gaveUp = true, time.Time{}
}

func (r *retrying) givesUp(failingSince time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.policy.unproven
	if r.answered {
		limit = r.policy.proven
	}
	if time.Since(failingSince) > limit {
		r.gaveUp = time.Now()
	}
	return time.Since(r.gaveUp) < r.policy.longestPause
}

func (r *retrying) Save(ctx context.Context, f File, data []byte) error {
	return r.do(ctx, func() error { return r.Backend.Save(ctx, f, data) })
}

func (r *retrying) ReadAt(ctx context.Context, f File, buf []byte, offset int64) error {
	return r.do(ctx, func() error { return r.Backend.ReadAt(ctx, f, buf, offset) })
}

func (r *retrying) Remove(ctx context.Context, f File) error {
	return r.do(ctx, func() error { return r.Backend.Remove(ctx, f) })
}

func (r *retrying) Load(ctx context.Context, f File) ([]byte, error) {
	return retryFor(ctx, r, func() ([]byte, error) { return r.Backend.Load(ctx, f) })
}

func (r *retrying) List(ctx context.Context, kind Kind) ([]Entry, error) {
	return retryFor(ctx, r, func() ([]Entry, error) { return r.Backend.List(ctx, kind) })
}

func (r *retrying) Vacant(ctx context.Context) (bool, error) {
	return retryFor(ctx, r, func() (bool, error) { return r.Backend.Vacant(ctx) })
}

func (r *retrying) KeepsRemoved(ctx context.Context) (bool, error) {
	return retryFor(ctx, r, func() (bool, error) { return r.Backend.KeepsRemoved(ctx) })
}

func (r *retrying) Share(ctx context.Context) (Shared, error) {
	return retryFor(ctx, r, func() (Shared, error) { return r.Backend.Share(ctx) })
}

func retryFor[T any](ctx context.Context, r *retrying, call func() (T, error)) (value T, err error) {
	err = r.do(ctx, func() (err error) {
		value, err = call()
		return err
	})
	return value, err
}

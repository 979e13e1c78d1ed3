package cluster

import (
	"context"
	"sync"
	"time"
)

// limiter bounds the requests in flight. Like TCP's window, the bound halves
// when the server throttles and creeps back while it does not.
type limiter struct {
	most int

	mu       sync.Mutex
	limit    float64
	inFlight int
	halvedAt time.Time
	freed    chan struct{} // closed, and replaced, when a slot may be free
}

func newLimiter(most int) *limiter {
	return &limiter{most: most, limit: float64(most), freed: make(chan struct{})}
}

type urgentKey struct{}

// Urgent lets the requests under ctx pass those that wait for a slot, as a lease's renewal must.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

func (l *limiter) acquire(ctx context.Context) error {
	for {
		l.mu.Lock()
		if l.inFlight < int(l.limit) || ctx.Value(urgentKey{}) != nil {
			l.inFlight++
			l.mu.Unlock()
			return nil
		}
		freed := l.freed
		l.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *limiter) release(throttled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inFlight--
	switch {
	case !throttled:
		l.limit = min(l.limit+1/l.limit, float64(l.most))
	case time.Since(l.halvedAt) > time.Second: // A burst of refusals is one signal.
		l.limit, l.halvedAt = max(l.limit/2, 1), time.Now()
	}
	close(l.freed)
	l.freed = make(chan struct{})
}

package lease

import (
	"context"
	"sync"
)

// keeper knows every Hold of one run.
type keeper struct {
	mu    sync.Mutex
	holds []*Hold
}

type keeperKey struct{}

// Keep returns a context under which every Hold is noted, and a function to call
// when the run is over. That releases the holds that are left, and returns the
// ErrLost of the first that was lost, or nil.
func Keep(ctx context.Context) (context.Context, func() error) {
	k := new(keeper)
	return context.WithValue(ctx, keeperKey{}, k), k.releaseAll
}

func (k *keeper) note(h *Hold) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.holds = append(k.holds, h)
}

func (k *keeper) releaseAll() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	lost := check(k.holds)
	for _, h := range k.holds {
		h.Release()
	}
	return lost
}

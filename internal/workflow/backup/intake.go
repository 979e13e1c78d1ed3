package backup

import (
	"context"
	"sync"

	"davit.dev/davit/internal/model/object"
)

// maxBacklog is about what an API server sends while a repository's key is derived.
const maxBacklog = 8 << 20

// intake lets a selection begin before the repository is open. It holds the
// first objects in memory, and then makes the selection wait.
type intake struct {
	opened chan struct{}

	mu      sync.Mutex
	store   func(*object.Object) error // nil until opened
	backlog []*object.Object
	bytes   int
}

func newIntake() *intake { return &intake{opened: make(chan struct{})} }

// add may be called from several goroutines.
func (in *intake) add(ctx context.Context, o *object.Object) error {
	if in.hold(o) {
		return nil
	}
	select {
	case <-in.opened:
		return in.store(o)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (in *intake) hold(o *object.Object) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.store != nil || in.bytes >= maxBacklog {
		return false
	}
	in.backlog, in.bytes = append(in.backlog, o), in.bytes+len(o.Raw)
	return true
}

// open passes the backlog to store, and all later objects.
func (in *intake) open(store func(*object.Object) error) error {
	in.mu.Lock()
	backlog := in.backlog
	in.store, in.backlog = store, nil
	in.mu.Unlock()
	close(in.opened)
	for _, o := range backlog {
		if err := store(o); err != nil {
			return err
		}
	}
	return nil
}

package inventory

import (
	"context"
	"errors"
	"fmt"
	"time"

	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/report"
)

func (s *Store) subject(app string) lease.Subject {
	return lease.Subject{Namespace: s.namespace, Name: headName(app), Title: fmt.Sprintf("app %q", app)}
}

// IsLocked reports whether some process holds the app's lease, or died holding it.
func (s *Store) IsLocked(ctx context.Context, app string) (bool, error) {
	state, err := lease.Inspect(ctx, s.client, s.subject(app))
	if err != nil {
		return false, s.failure("read the lock", app, err)
	}
	return state != lease.Free, nil
}

// Lock waits, up to timeout, until no other process is changing the app. It
// creates the store's namespace if there is none.
func (s *Store) Lock(ctx context.Context, app string, timeout time.Duration) (*lease.Hold, error) {
	hold, err := lease.Acquire(ctx, s.client, lease.Request{
		Subjects: []lease.Subject{s.subject(app)}, Purpose: "a change of the app", Wait: timeout, CreateNamespace: true,
	})
	if _, busy := errors.AsType[*lease.BusyError](err); busy {
		return nil, report.Refusef("%w; try again later, or wait longer with %s", err, report.Setting("timeout"))
	} else if err != nil && ctx.Err() == nil {
		return nil, s.failure("take the lock", app, err)
	}
	return hold, err
}

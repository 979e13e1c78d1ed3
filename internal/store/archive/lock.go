package archive

import (
	"context"
	"errors"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
)

// Lock takes an operation's first lock on the repository. A conflicting lock
// is a refusal, since nothing has changed yet.
func Lock(ctx context.Context, r *repo.Repository, mode repo.LockMode) (_ context.Context, unlock func(), err error) {
	ctx, unlock, err = r.Lock(ctx, mode)
	if errors.Is(err, repo.ErrLocked) {
		err = report.Refuse(err)
	}
	return ctx, unlock, err
}

package apply

import (
	"cmp"
	"context"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/retry"
)

// retry calls attempt until it succeeds, fails for good, or the retry timeout has
// passed since it first ended. A step counts against the limit only while it makes a request.
func (e *executor) retry(ctx context.Context, attempt func() error) (err error) {
	var deadline time.Time
	interrupted := retry.Until(ctx, retry.Doubling(100*time.Millisecond, 3*time.Second), func() (bool, error) {
		if e.requests.Acquire(ctx, 1) != nil {
			return false, context.Cause(ctx)
		}
		defer e.requests.Release(1)
		err = attempt()
		deadline = cmp.Or(deadline, time.Now().Add(e.retryTimeout))
		return err == nil || !mayHeal(err) || time.Now().After(deadline), nil
	})
	return cmp.Or(err, interrupted)
}

// mayHeal reports whether an error is that of a cluster which is still catching up.
func mayHeal(err error) bool {
	return cluster.IsKindNotServed(err) || cluster.IsNamespaceUnready(err) || cluster.LacksPriorityClass(err) || cluster.IsStaleWrite(err) ||
		cluster.IsPassing(err) && !cluster.IsMalformedApply(err) || utilnet.IsConnectionRefused(err)
}

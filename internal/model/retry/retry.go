// Package retry is apimachinery's backoff loop, with the cause of a cancellation
// kept: that is how a run learns that it has lost a lease or a lock.
package retry

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Doubling returns pauses that double from first up to longest, and then stay
// there. Each is up to half as long again, so that rivals fall out of step.
func Doubling(first, longest time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: first, Factor: 2, Jitter: 0.5, Cap: longest, Steps: math.MaxInt}.DelayFunc()
}

// Until calls done at once, and again after each pause, until it returns true or
// an error. If ctx ends during a pause, the error is its cause.
func Until(ctx context.Context, pause wait.DelayFunc, done func() (bool, error)) error {
	var finished bool
	err := pause.Until(ctx, true, true, func(context.Context) (bool, error) {
		ok, err := done()
		finished = ok || err != nil
		return ok, err
	})
	if !finished {
		return context.Cause(ctx)
	}
	return err
}

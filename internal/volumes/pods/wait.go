package pods

import (
	"cmp"
	"context"
	"strings"
	"time"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
)

// Wait calls look until it is done or fails, and shows meanwhile what the run
// waits for, and why. It rides out an API server that is briefly away. Only the
// run's one timeout bounds it, since a cloud may take hours over a volume.
func (r *Runner) Wait(ctx context.Context, what string, look func() (done bool, why string, err error)) error {
	return r.wait(ctx, what, new(time.Now()), look)
}

// wait counts the timeout from since, which look may move.
func (r *Runner) wait(ctx context.Context, what string, since *time.Time, look func() (done bool, why string, err error)) error {
	wait, latest := report.StartWait(what), "there is no news of it"
	defer wait.Done()
	return cluster.Poll(ctx, func() (bool, error) {
		done, why, err := look()
		if cluster.IsPassing(err) {
			done, why = false, err.Error()
		} else if done || err != nil {
			return done, err
		}
		if latest = cmp.Or(why, latest); time.Since(*since) > r.startTimeout {
			return false, report.Errorf("%s was not ready within %s: %s; mend that, or raise %s",
				what, r.startTimeout, strings.TrimSuffix(latest, "."), report.Setting("moverStartTimeout"))
		}
		wait.Continue(ctx, why)
		return false, nil
	})
}

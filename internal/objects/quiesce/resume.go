package quiesce

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/usage"
)

// AwaitWriters lets the pods that are ending let go of their claims. After a
// Stop that was cut short, Resume would otherwise start a second writer beside
// each. It gives up on one that outlasts its grace period, and on any error.
func (p *Plan) AwaitWriters(ctx context.Context) {
	const slack = 30 * time.Second
	began, told := time.Now(), false
	_ = cluster.Poll(ctx, func() (bool, error) {
		pods, err := p.pods(ctx)
		i := slices.IndexFunc(pods, func(pod *object.Object) bool {
			return pod.Terminating && len(usage.NamedBy(pod, p.request.Relations)) > 0 &&
				time.Since(began) < gracePeriod(pod)+slack
		})
		if i >= 0 && !told {
			report.Notef(ctx, "Waiting for %s to end, so that no two pods write to its volumes", pods[i].Key.Short())
			told = true
		}
		return i < 0, err
	})
}

func gracePeriod(pod *object.Object) time.Duration {
	return time.Duration(pod.Get("spec.terminationGracePeriodSeconds").Int()) * time.Second
}

// Resume puts back what this holder stopped, in this run or an earlier one. It
// does not wait for pods. It goes on when ctx has ended, since that is when it
// is needed most, and one failure does not hold up the rest. A deployer
// stays paused for a workload that fails, or that the caller has taken out of the plan.
func (p *Plan) Resume(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	pending := p.inOrder()
	slices.Reverse(pending)
	failures := map[object.Key]error{}
	persist(ctx, func() bool {
		pending = slices.DeleteFunc(pending, func(w Workload) bool {
			err := p.recallRevision(ctx, w.Key)
			if err == nil {
				err = p.undo(ctx, w.Key, p.resumePatch)
			}
			failures[w.Key] = err
			return isFinal(err)
		})
		return len(pending) == 0
	})
	p.resumeDeployers(ctx, func(workload object.Key) bool {
		err, tried := failures[workload]
		return tried && err == nil
	})
	var errs []error
	for _, w := range p.Workloads {
		if err := failures[w.Key]; err != nil {
			errs = append(errs, fmt.Errorf("%s is still stopped: %w; run the command again, or see its %s annotation",
				w.Key.Short(), err, Annotation))
		}
	}
	return errors.Join(errs...)
}

// undo writes what makePatch returns, and then gives the fields back to their former managers.
func (p *Plan) undo(ctx context.Context, key object.Key, makePatch patcher) error {
	if err := p.change(ctx, key, makePatch); err != nil {
		return err
	}
	return p.change(ctx, key, func(_ context.Context, o *object.Object) ([]byte, error) { return handBackPatch(o) })
}

// persist tries until done, or until ctx ends. The caller keeps the causes.
func persist(ctx context.Context, done func() bool) {
	_ = cluster.Poll(ctx, func() (bool, error) { return done(), nil })
}

func isFinal(err error) bool {
	return err == nil || !cluster.IsPassing(err) && !utilnet.IsConnectionRefused(err)
}

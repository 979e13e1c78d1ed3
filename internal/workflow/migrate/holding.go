package migrate

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/copier"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// holding runs work as the migration's only runner. It first takes over from the last one, and cleans up after itself.
func (r *run) holding(ctx context.Context, p *movePlan, work func(context.Context, *claimLeases) error) (err error) {
	rec := r.store.Record()
	killed := rec.Runner != nil
	r.store.Edit(func(rec *record.Record) {
		if rec.Source, rec.Spec = r.Source.Identity, r.spec; r.Destination.Err == nil {
			rec.Destination = r.Destination.Identity
		}
	})
	ctx, release, err := r.store.Hold(ctx, string(r.step))
	if err != nil {
		return err
	}
	leases := &claimLeases{purpose: "migration " + r.name, timeout: timeoutOf(r.request)}
	defer func() {
		if p.copier != nil {
			p.copier.Close()
		}
		leases.release()
		if failed := release(err); failed != nil && !record.IsTakenOver(ctx, err) {
			r.report.Record(report.RunnerDied.Newf("the record still names this command as running: %v", failed))
		}
	}()
	if killed {
		sweepLeases(ctx, r.Pair, rec.Volumes)
		if err := copier.RemoveMovers(ctx, r.Pair, r.name, rec.Volumes); err != nil {
			r.report.Record(report.RunnerDied.Newf("%v", err))
		}
	}
	if rec.Phase == record.Stopping {
		if err := outdate(ctx, r.Source, rec.Stops); err != nil {
			return err
		}
	}
	return work(ctx, leases)
}

// sweepLeases removes those that a killed runner had on claims which this step may not ask for.
func sweepLeases(ctx context.Context, sides side.Pair, volumes record.Volumes) {
	sources, targets := sets.New[string](), sets.New[string]()
	for _, v := range volumes {
		sources.Insert(v.Claim.Namespace)
		targets.Insert(v.Target.Namespace)
	}
	lease.Sweep(ctx, sides.Source.Client, sources.UnsortedList()...)
	if sides.Destination.Err == nil {
		lease.Sweep(ctx, sides.Destination.Client, targets.UnsortedList()...)
	}
}

// claimLeases keep backups and restores off the copied claims until the command ends.
type claimLeases struct {
	purpose  string
	timeout  time.Duration
	releases []func()
}

func (l *claimLeases) hold(ctx context.Context, at *side.Cluster, claims []object.Key) (context.Context, error) {
	hold, err := lease.Acquire(ctx, at.Client, lease.Request{Subjects: lease.Claims(claims...), Purpose: l.purpose, Wait: l.timeout})
	if err != nil {
		return ctx, at.Wrap(err)
	}
	ctx, cancel := hold.Guard(ctx)
	l.releases = append(l.releases, cancel, hold.Release)
	return ctx, nil
}

func (l *claimLeases) release() {
	for _, release := range l.releases {
		release()
	}
}

// eachKey runs a function for several keys at a time. The first failure stops the rest.
func eachKey(ctx context.Context, at *side.Cluster, keys []object.Key, do func(context.Context, object.Key) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(at.Concurrency())
	for _, key := range keys {
		group.Go(func() error { return do(ctx, key) })
	}
	return group.Wait()
}

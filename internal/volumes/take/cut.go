package take

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/snapshot"
)

// heldCutTimeout bounds the cutting while an application waits for its post hook.
const heldCutTimeout = 10 * time.Minute

func (c copier) snapshots() snapshot.Cutter {
	return snapshot.Cutter{Client: c.movers.Client(), Runner: c.movers.Runner()}
}

func (j *job) isHeld() bool {
	return slices.ContainsFunc(j.seen.hooks, func(hook *hookRun) bool { return hook.holds })
}

func (c copier) take(ctx context.Context, moment jobs) error {
	if moment[0].isLive() {
		return c.copy(ctx, moment[0])
	}
	if moment.some((*job).isHeld) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, heldCutTimeout,
			fmt.Errorf("it was not cut within %s, which is as long as a pod waits for its post hook", heldCutTimeout))
		defer cancel()
	}
	for _, j := range moment {
		j.removeSnapshot()
	}
	cut, err := c.cut(ctx, moment.sources())
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	for i, j := range moment {
		if j.snapshotFailed = err != nil; err == nil {
			j.snapshot = cut[i]
		}
	}
	return err
}

func (c copier) cut(ctx context.Context, sources []snapshot.Source) ([]*snapshot.Snapshot, error) {
	if len(sources) > 1 {
		return c.snapshots().CutGroup(ctx, sources)
	}
	cut, err := c.snapshots().Cut(ctx, sources[0])
	return []*snapshot.Snapshot{cut}, err
}

func (j *job) removeSnapshot() {
	if j.snapshot != nil {
		j.snapshot.Remove()
	}
	j.snapshot = nil
}

func (c copier) copySnapshot(ctx context.Context, j *job) error {
	return c.withSnapshot(ctx, j, func() error {
		if err := c.copy(ctx, j); err != nil || !j.seen.unwatched {
			return err
		}
		j.lookInSnapshot(ctx)
		return j.seekDumps(ctx)
	})
}

// withSnapshot runs work while the job's mover has a copy of its snapshot mounted.
func (c copier) withSnapshot(ctx context.Context, j *job, work func() error) error {
	origin := j.site.OriginOf(j.claim, j.route.Volume)
	claim, err := c.snapshots().Claim(ctx, j.snapshot, origin.Node)
	if j.snapshotFailed = err != nil; err != nil {
		return err
	}
	defer claim.Remove()
	copied := j.Volume
	copied.placement = origin.PlaceCopy(j.route.BindsAtOnce)
	if j.pod, err = c.start(ctx, copied, j.mount(claim.Key.Name)); err != nil {
		j.snapshotFailed = !errors.Is(err, pods.ErrImage)
		return err
	}
	defer j.removeMover()
	return work()
}

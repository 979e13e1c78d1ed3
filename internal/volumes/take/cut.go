package take

import (
	"context"
	"errors"
	"time"

	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/snapshot"
)

// heldTimeout bounds each wait, for a cut or a new mover, while an application waits for its post hook.
const heldTimeout = 10 * time.Minute

func (c copier) snapshots() snapshot.Cutter {
	return snapshot.Cutter{Client: c.movers.Client(), Runner: c.movers.Runner()}
}

func (c copier) take(ctx context.Context, moment jobs) error {
	if moment[0].isLive() {
		return c.copy(ctx, moment[0])
	}
	for _, j := range moment {
		j.removeSnapshot()
	}
	var cut []*snapshot.Snapshot
	err := pods.Promptly(ctx, func(ctx context.Context) (err error) {
		cut, err = c.cut(ctx, moment.sources())
		return err
	})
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
	if err := c.snapshots().AwaitReady(ctx, j.snapshot); err != nil {
		j.snapshotFailed = true
		return err
	}
	cloneFailed := func(err error) error {
		j.snapshotFailed, j.cloneFailed = !errors.Is(err, pods.ErrImage), true
		return err
	}
	origin := j.site.OriginOf(j.claim, j.route.Volume)
	claim, err := c.snapshots().Claim(ctx, j.snapshot, origin.Node)
	if err != nil {
		return cloneFailed(err)
	}
	defer claim.Remove()
	copied := j.Volume
	copied.placement = origin.PlaceCopy(j.route.BindsAtOnce)
	if j.pod, err = c.start(ctx, copied, j.mount(claim.Key.Name)); err != nil {
		return cloneFailed(err)
	}
	defer j.removeMover()
	if err := c.movers.Runner().CheckProvisioned(ctx, claim); err != nil {
		return cloneFailed(err)
	}
	return work()
}

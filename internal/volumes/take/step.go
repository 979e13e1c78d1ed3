package take

import (
	"context"
	"slices"

	"davit.dev/davit/internal/volumes/mover"
)

// maxRounds bounds how often live siblings are copied for a common instant.
const maxRounds = 5

// A taker carries out the steps of takeInStep, each for one volume.
type taker interface {
	// beginWatch marks it, so that look can tell how it has changed since.
	beginWatch(context.Context, *job) error
	// take copies it or cuts its snapshot, in place of what was taken before.
	take(context.Context, *job) error
	look(context.Context, *job) error
}

// isReread reports whether only reading it again can tell of its changes.
// Its first reading is then its mark, and each look takes it anew.
func (j *job) isReread() bool { return j.isLive() && !j.canWatch() && !j.seen.late }

func (j *job) isRewritten() bool { return j.seen.change.Kind == mover.Rewritten }

// takeInStep takes siblings so that every one is watched from before any is
// taken until all are. While they are out of step, live ones are taken again.
func takeInStep(ctx context.Context, t taker, group jobs) {
	do := func(step func(context.Context, *job) error, on jobs) {
		on.where((*job).isWhole).each(func(j *job) error { return step(ctx, j) })
	}
	reread, scanned := group.where((*job).isReread), group.where(func(j *job) bool { return !j.isReread() })
	for round := 1; ; round++ {
		do(t.beginWatch, group)
		do(t.take, scanned)
		do(t.look, reread)
		if slices.ContainsFunc(reread.where((*job).isWhole), (*job).isRewritten) { // Its instant may be after the others' last reading.
			do(t.look, reread.where(func(j *job) bool { return !j.isRewritten() }))
		}
		do(t.look, scanned)
		behind := mayLag(group)
		do(t.take, behind)
		do(t.look, behind)
		fixed := func(j *job) bool { return j.isWhole() && j.isSnapshot() || j.seen.late }
		if round == maxRounds || slices.ContainsFunc(group, fixed) || len(outOfStep(group)) == 0 {
			return
		}
	}
}

// mayLag returns the volumes that only gained files or lines of a log, beside one that is rewritten and may
// refer to those. Taken again, they hold all that they had at its instant. One that is read again already does.
func mayLag(group jobs) jobs {
	group = group.where((*job).isWhole)
	leads := func(j *job) bool { return j.isRewritten() || j.seen.unwatched }
	if !slices.ContainsFunc(group, leads) || len(outOfStep(group)) > 0 {
		return nil
	}
	return group.where(func(j *job) bool { return j.seen.change.Kind == mover.Added && !j.isReread() })
}

package take

import (
	"context"
	"slices"
	"time"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/hooks"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/usage"
)

// canWatch reports whether a mover can scan the volume's files just now.
func (j *job) canWatch() bool { return j.pod != nil && !j.isBlock() }

func (c copier) beginWatch(ctx context.Context, j *job) error {
	j.seen.change, j.mark = mover.Change{}, nil
	switch {
	case j.isReread() && j.copied.Root.Subtree.IsZero():
		return c.copy(ctx, j)
	case j.canWatch():
		j.mark = j.takeMark(ctx)
	}
	j.seen.unwatched = j.isSnapshot() && !j.isBlock() && j.mark == nil
	if j.seen.unwatched && len(j.seen.hooks) > 0 { // What the hook wrote must not look like a later write.
		if err := cluster.Sleep(ctx, mover.HookEndSlack); err != nil {
			return err
		}
	}
	j.seen.since = time.Now()
	return nil
}

// takeMark returns nil if it fails. Without a mark, the worst is assumed.
func (j *job) takeMark(ctx context.Context) (taken *mover.Mark) {
	_ = j.pod.Persist(ctx, func() error {
		mark, err := mover.TakeMark(ctx, j.pod, j.path(), j.seen.unproven)
		if err == nil {
			taken = &mark
		}
		return err
	})
	return taken
}

func untold(why string) mover.Change {
	return mover.Change{Kind: mover.Rewritten, Example: "it cannot be told what was written meanwhile: " + why}
}

func (c copier) look(ctx context.Context, j *job) (err error) {
	switch {
	case j.seen.unwatched: // Its snapshot will tell.
	case j.mark != nil:
		j.scan(ctx, func() (mover.Change, error) { return mover.ChangeSince(ctx, j.pod, j.path(), j.mounts(), *j.mark) })
	case j.isReread():
		earlier := j.copied
		err = c.copy(ctx, j)
		j.seen.note(mover.ChangeBetween(j.path(), earlier, j.copied))
	case !j.isBlock():
		j.seen.note(untold("it could not be scanned"))
	case len(j.seen.hooks) == 0:
		j.seen.note(untold("it is a device in use, and no pre hook pauses it"))
	}
	return err
}

// lookInSnapshot is for a volume that no mover could watch. One snapshot shows
// whether it was written to. It takes the mark of an earlier one to show how.
func (j *job) lookInSnapshot(ctx context.Context) {
	j.seen.compared = j.baseline != nil
	j.scan(ctx, func() (mover.Change, error) {
		if j.seen.compared {
			return mover.ChangeSince(ctx, j.pod, j.path(), j.mounts(), *j.baseline)
		}
		return mover.ChangeInSnapshot(ctx, j.pod, j.path(), j.mounts(), j.seen.since)
	})
	if !j.seen.compared && j.seen.change.Kind == mover.Unproven {
		j.baseline = j.takeMark(ctx)
	}
}

// lookAgainInSnapshot cuts another snapshot of a volume that is overtaken. If the
// volume has only gained files or bytes, that is copied in place of the first.
func (c copier) lookAgainInSnapshot(ctx context.Context, j *job) error {
	if why := j.whyIrreplaceable(); why != "" && j.isChanged() {
		j.seen.note(untold(why))
		return nil
	}
	var copyErr error
	err := c.take(ctx, jobs{j})
	if err == nil {
		err = checkUndisturbed(ctx, c.movers.Client(), j.Volume)
	}
	if err == nil {
		err = c.withSnapshot(ctx, j, func() error {
			if j.lookInSnapshot(ctx); j.isChanged() && j.whyIrreplaceable() != "" {
				j.seen.note(untold(j.whyIrreplaceable()))
			} else if j.isChanged() && !j.isRewritten() {
				j.copied = mover.Result{}
				copyErr = c.copy(ctx, j)
			}
			return nil
		})
	}
	if j.snapshotFailed, j.cloneFailed = false, false; err != nil { // The first copy stands.
		j.seen.note(untold(err.Error()))
	}
	return copyErr
}

// whyIrreplaceable says why a later snapshot cannot stand for the job's first, or is empty if it can.
func (j *job) whyIrreplaceable() string {
	switch {
	case j.group != "":
		return "its group was cut before another volume"
	case slices.ContainsFunc(j.seen.hooks, func(hook *hookRun) bool { return hook.holds }):
		return "it was cut before another volume, and a post hook has run since"
	}
	return ""
}

func (j *job) scan(ctx context.Context, ask func() (mover.Change, error)) {
	var change mover.Change
	err := j.pod.Persist(ctx, func() (err error) {
		change, err = ask()
		return err
	})
	if err != nil {
		change = untold(err.Error())
	}
	j.seen.note(change)
}

// mounts says where a container that writes to the volume has each of its claims.
func (v Volume) mounts() mover.Mounts {
	for _, pod := range v.site.Consumers.Writers(v.Key.Name) {
		for _, container := range pod.Mounts(v.Key.Name)[0].Containers() {
			return mountsIn(pod, container.Name)
		}
	}
	return nil
}

func mountsIn(pod *usage.Consumer, container string) mover.Mounts {
	names, mounts := pod.Claims(), mover.Mounts{}
	for _, name := range pod.OptedInEmptyDirs() {
		names = append(names, usage.EmptyDirName(pod.Name, name))
	}
	for _, name := range names {
		for _, m := range pod.Mounts(name) {
			if path := m.PathIn(container); path != "" {
				mounts[name] = path
			}
		}
	}
	return mounts
}

// newHookRun describes a pre hook that has succeeded.
func newHookRun(b *hooks.Bracket) *hookRun {
	return &hookRun{
		pod: b.Pod.Name, holds: holdsApp(b), paths: mountsIn(b.Pod, b.Pre.Container),
		Hook: mover.Hook{Command: b.Pre.Command, AtRestore: hooks.RestoreCommands(b.Pod.Pod), Began: b.Began, Ended: b.Ended},
	}
}

func (j *job) mayNeedDump() bool {
	return len(j.seen.hooks) > 0 && (j.isTorn() || j.isChanged() || j.seen.unwatched)
}

// seekDumps notes the dumps that pre hooks left on the volume, and where its links lead.
func (j *job) seekDumps(ctx context.Context) error {
	for _, hook := range j.seen.hooks {
		if !j.canWatch() || hook.paths[j.Key.Name] == "" {
			continue
		}
		var found mover.Traces
		err := j.pod.Persist(ctx, func() (err error) {
			found, err = mover.FindTraces(ctx, j.pod, j.path(), hook.Hook, hook.paths)
			return err
		})
		if err != nil {
			report.Notef(ctx, "cannot tell what the pre hook of pod %s wrote to %s: %v", hook.pod, j.Key.Short(), err)
		} else if j.seen.linksTo = append(j.seen.linksTo, found.LinksTo...); found.Dump != "" {
			j.seen.dumps = append(j.seen.dumps, dump{hook, j.Key, found.Dump})
		}
	}
	return nil
}

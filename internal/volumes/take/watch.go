package take

import (
	"context"
	"time"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/hooks"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/usage"
)

// canWatch reports whether a mover can scan the volume's files just now.
func (j *job) canWatch() bool { return j.pod != nil && !j.isBlock() }

// beginWatch leaves a volume that is late the mark from when its siblings were taken.
func (c copier) beginWatch(ctx context.Context, j *job) error {
	if j.seen.late {
		return nil
	}
	j.seen.since, j.seen.change, j.mark = time.Now(), mover.Change{}, nil
	if j.isReread() && j.copied.Root.Subtree.IsZero() {
		return c.copy(ctx, j)
	} else if j.canWatch() {
		_ = j.pod.Persist(ctx, func() error { // Without a mark, look assumes the worst.
			mark, err := mover.TakeMark(ctx, j.pod, j.path())
			if err == nil {
				j.mark = &mark
			}
			return err
		})
	}
	return nil
}

const untold = "it cannot be told what was written meanwhile"

func (c copier) look(ctx context.Context, j *job) (err error) {
	switch {
	case j.mark != nil && j.canWatch():
		j.scan(ctx, func() (mover.Change, error) { return mover.ChangeSince(ctx, j.pod, j.path(), *j.mark) })
	case j.isReread():
		earlier := j.copied
		err = c.copy(ctx, j)
		j.seen.note(mover.ChangeBetween(j.path(), earlier, j.copied))
	case j.isBlock():
		if len(j.seen.hooks) == 0 {
			j.seen.note(mover.Change{Kind: mover.Rewritten, Example: "it is a device in use, and no pre hook pauses it"})
		}
	case j.isLive():
		j.seen.note(mover.Change{Kind: mover.Rewritten, Example: untold})
	default:
		j.seen.unwatched = true
	}
	return err
}

// lookInSnapshot is the lesser way for a volume that no mover could watch.
func (j *job) lookInSnapshot(ctx context.Context) error {
	j.scan(ctx, func() (mover.Change, error) {
		return mover.ChangeInSnapshot(ctx, j.pod, j.path(), j.seen.since, len(j.seen.hooks) > 0)
	})
	return j.seekDumps(ctx)
}

func (j *job) scan(ctx context.Context, ask func() (mover.Change, error)) {
	var change mover.Change
	err := j.pod.Persist(ctx, func() (err error) {
		change, err = ask()
		return err
	})
	if err != nil {
		change = mover.Change{Kind: mover.Rewritten, Example: untold + ": " + err.Error()}
	}
	j.seen.note(change)
}

// newHookRun describes a pre hook that has succeeded.
func newHookRun(b *hooks.Bracket) *hookRun {
	run := &hookRun{
		pod: b.Pod.Name, paths: map[string]string{},
		Hook: mover.Hook{Command: b.Pre.Command, AtRestore: hooks.RestoreCommands(b.Pod.Pod), Began: b.Began, Ended: b.Ended},
	}
	names := b.Pod.Claims()
	for _, name := range b.Pod.OptedInEmptyDirs() {
		names = append(names, usage.EmptyDirName(b.Pod.Name, name))
	}
	for _, name := range names {
		for _, m := range b.Pod.Mounts(name) {
			if path := m.PathIn(b.Pre.Container); path != "" {
				run.paths[name] = path
			}
		}
	}
	return run
}

func (j *job) mayNeedDump() bool {
	return len(j.seen.hooks) > 0 && (j.isTorn() || j.seen.change.Kind >= mover.Grown || j.seen.unwatched)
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

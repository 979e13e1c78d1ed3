package change

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/backup"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// backUp takes the undo backup of a change, if it needs one. It returns the workloads that it has stopped for that, if any.
func (e *Executor) backUp(ctx context.Context, set declared.Set, c *Change) (stopped *quiesce.Plan, err error) {
	loss := e.toBackUp(c)
	what := backup.UndoOptions{Keys: loss.Keys()}
	if len(what.Keys) == 0 {
		return nil, nil
	}
	if e.spec.PruneVolumes {
		what.Claims = loss.Claims()
		stopped, err = e.stopWriters(ctx, set, c, what)
	} else {
		// The guard let these claims go because their volumes stay, data and all. A restore needs only to know which was whose.
		var claims []*object.Object
		claims, err = e.read(ctx, set, loss.Claims())
		for _, claim := range claims {
			if name := claim.Get("spec.volumeName").Str; name != "" {
				what.Keys = append(what.Keys, cluster.Volumes.Key("", name))
			}
		}
	}
	if err != nil {
		return stopped, undoFailure(Failure("prepare the undo backup", err))
	}
	return stopped, undoFailure(e.undo.take(ctx, what))
}

// read returns those of the objects that exist.
func (e *Executor) read(ctx context.Context, set declared.Set, keys []object.Key) (live []*object.Object, err error) {
	for key, found := range e.client.GetByKeys(ctx, set.Future, keys) {
		if found.Err != nil {
			return nil, Failure("read "+key.Short(), found.Err)
		} else if found.Object != nil {
			live = append(live, found.Object)
		}
	}
	return live, nil
}

// stopWriters ends the pods of the claims that a change deletes, so that the undo
// backup has all that they wrote. A pod with no controller can only be deleted:
// it gets a backup of its own first.
func (e *Executor) stopWriters(ctx context.Context, set declared.Set, c *Change, what backup.UndoOptions) (*quiesce.Plan, error) {
	claims := slices.DeleteFunc(slices.Clone(c.busy), func(claim object.Key) bool { return !slices.Contains(what.Claims, claim) })
	if len(claims) == 0 || !c.Applied() {
		return nil, nil
	}
	writers, err := quiesce.Find(ctx, e.client, set.Served, quiesce.Request{Holder: e.app.Holder(), Claims: claims, Relations: set.Relations})
	if err != nil {
		return nil, err
	}
	var bare []object.Key
	for _, obstacle := range writers.Obstacles {
		if !slices.Contains(what.Keys, obstacle.Pod) {
			return nil, writers.Err()
		}
		if !slices.Contains(bare, obstacle.Pod) {
			bare = append(bare, obstacle.Pod)
		}
	}
	if len(bare) > 0 {
		if err := e.endPods(ctx, set, c, bare, claims); err != nil {
			return nil, err
		}
		writers.Obstacles = nil
	}
	for _, w := range writers.Workloads {
		e.undo.report.Record(report.WorkloadStopped.On(w.Key, "%s is stopped for the undo backup, since it %s", w.Key.Short(), w.Reason))
	}
	return writers, writers.Stop(ctx)
}

func (e *Executor) endPods(ctx context.Context, set declared.Set, c *Change, keys, claims []object.Key) error {
	pods, err := e.read(ctx, set, keys)
	if err == nil {
		err = e.undo.take(ctx, backup.UndoOptions{Keys: keys, AheadOf: claims})
	}
	if err != nil {
		return err
	}
	e.begun = true
	cascade.OrphanAhead(c.Steps, pods)
	for _, pod := range pods {
		options := cluster.DeleteOptions{UID: pod.UID, Propagation: metav1.DeletePropagationOrphan}
		if err := cluster.Pods.Delete(ctx, e.client, pod.Key.Namespace, pod.Key.Name, options); err != nil {
			return Failure("delete "+pod.Key.Short(), err)
		}
	}
	return e.AwaitGone(ctx, set, keys)
}

// startWriters starts what this run, or a killed one, stopped and then did not delete.
func (e *Executor) startWriters(ctx context.Context, set declared.Set, c *Change, stopped *quiesce.Plan) error {
	if stopped != nil {
		if err := stopped.Resume(ctx); err != nil {
			return err
		}
	}
	left := c.LeftStopped(e.app.Holder())
	if len(left) == 0 {
		return nil
	}
	writers, err := quiesce.Find(ctx, e.client, set.Served, quiesce.Request{Holder: e.app.Holder(), Workloads: left})
	if err != nil {
		return err
	}
	return writers.Resume(ctx)
}

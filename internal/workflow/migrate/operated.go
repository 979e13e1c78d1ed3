package migrate

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// A custom resource without a scale subresource has no stopped form, and an operator at
// the destination may run pods for it at any time. Nothing can make a late create of one
// fail, so a cutover records such creates, and a rollback says what it cannot rule out.

// requestTimeout is how long an API server works on a request, by default.
const requestTimeout = time.Minute

func isCustom(key object.Key) bool { return !cluster.IsBuiltInGroup(key.Group) }

// liveCreates returns the steps that create such a resource. A kind that comes with
// the app has no operator there yet but the app's own, which a rollback stops.
func liveCreates(steps []*plan.Step, destination *object.Catalog) []*plan.Step {
	return slices.DeleteFunc(slices.Clone(steps), func(s *plan.Step) bool {
		_, served := destination.Lookup(s.Key.GroupKind())
		return s.Action != report.Create || s.Err != nil || !isCustom(s.Key) || !served || quiesce.Stoppable(s.Resource)
	})
}

// inFlight adds the creates that may have been sent to those of earlier commands, and
// drops each whose object exists. Before the steps have run, that adds them all.
func inFlight(earlier record.InFlight, creates []*plan.Step) record.InFlight {
	keys, noticed := sets.New(earlier.Keys...), earlier.NoticedAt
	for _, s := range creates {
		if s.UID != "" {
			keys.Delete(s.Key)
		} else if mayHaveStarted(s) {
			keys.Insert(s.Key)
			noticed = time.Time{}
		}
	}
	if len(keys) == 0 {
		return record.InFlight{}
	}
	return record.InFlight{Keys: slices.SortedFunc(slices.Values(keys.UnsortedList()), object.Key.Compare), NoticedAt: noticed}
}

// announceCreates stores the plan's live creates as in flight. Call answered once the plan has run.
func announceCreates(ctx context.Context, r *run, p *plan.Plan) (answered func(), _ error) {
	earlier, creates := r.store.Record().InFlight, liveCreates(p.Steps, r.Destination.Catalog)
	note := func(rec *record.Record) { rec.InFlight = inFlight(earlier, creates) }
	if len(creates) > 0 {
		if err := r.store.Update(ctx, note); err != nil {
			r.store.Edit(func(rec *record.Record) { rec.InFlight = earlier })
			return nil, err
		}
	}
	return func() { r.store.Edit(note) }, nil
}

// stillInFlight drops the creates that have arrived. The first rollback always keeps
// the others. A later one forgets them once the server would have given up on them.
func stillInFlight(f record.InFlight, found map[object.Key]cluster.Found, now time.Time) record.InFlight {
	if f.NoticedAt.IsZero() {
		f.NoticedAt = now.UTC()
	}
	f.Keys = slices.DeleteFunc(slices.Clone(f.Keys), func(key object.Key) bool { return found[key].Object != nil })
	if len(f.Keys) == 0 || now.Sub(f.NoticedAt) > requestTimeout {
		return record.InFlight{}
	}
	return f
}

func describeInFlight(f record.InFlight, destination string) (findings report.Findings) {
	for _, key := range f.Keys {
		findings = append(findings, report.BothRunning.On(key,
			"a cutover's request to create %s may still reach %s, where its operator would start it", key.Short(), destination).
			Remedyf("make sure that the cutover's process has ended, wait a minute, and run %s again", rollbackStep))
	}
	return findings
}

// checkOperatedPods names the pods that still run at a stopped destination for the custom resources that cutovers made.
func checkOperatedPods(ctx context.Context, at *side.Cluster, created []object.Key) (findings report.Findings) {
	owners := ownerSearch{at: at, sought: sets.New[object.Key](), known: map[types.UID]object.Key{}}
	namespaces := sets.New[string]()
	for _, key := range created {
		if namespaces.Insert(key.Namespace); isCustom(key) {
			owners.sought.Insert(key)
		}
	}
	if len(owners.sought) == 0 {
		return nil
	}
	for _, namespace := range sets.List(namespaces.Delete("")) {
		pods, err := at.ListAll(ctx, cluster.Pods.Resource, cluster.ListOptions{
			Namespace: namespace, MetadataOnly: true, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		for _, pod := range pods {
			var owner object.Key
			if owner, err = owners.above(ctx, pod); err != nil {
				break
			} else if owners.sought.Has(owner) && !pod.Terminating {
				findings = append(findings, report.BothRunning.On(owner, "both sides may be running, since %s runs in %s for %s",
					pod.Key.Short(), at.Name(), owner.Short()).Remedyf("stop it there, through its operator"))
			}
		}
		if err != nil {
			findings = append(findings, report.BothRunning.Newf("operators may still run pods in namespace %s of %s: %v",
				namespace, at.Name(), err).Remedyf("run %s again", rollbackStep))
		}
	}
	return findings
}

// An ownerSearch follows controllers upwards, and reads each once.
type ownerSearch struct {
	at     *side.Cluster
	sought sets.Set[object.Key]
	known  map[types.UID]object.Key
}

// above returns the nearest of o's controllers that is sought, or the zero key.
func (s ownerSearch) above(ctx context.Context, o *object.Object) (found object.Key, _ error) {
	ref := o.Controller()
	if ref == nil {
		return found, nil
	}
	r, served := s.at.Catalog.Lookup(object.OwnerKind(*ref))
	key := r.Key(o.Key.Namespace, ref.Name)
	if s.sought.Has(key) {
		return key, nil
	}
	if known, seen := s.known[ref.UID]; seen || !served {
		return known, nil
	}
	s.known[ref.UID] = found // This ends a cycle of owners.
	owner, err := s.at.Get(ctx, r, key.Namespace, key.Name)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return found, nil
	} else if err == nil {
		found, err = s.above(ctx, owner)
	}
	s.known[ref.UID] = found
	return found, err
}

package change

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// evidence is what a review needs to know of the cluster, beside the plan.
type evidence struct {
	// users gives the pods that use each object.
	users map[object.Key][]*object.Object
	// unclaimed names, for a step, the data that it destroys and that no claim leads to.
	unclaimed   map[object.Key]string
	undeletable cascade.Undeletable
}

func (p Planner) readEvidence(ctx context.Context, r review, planned *plan.Plan, users *users) (evidence, error) {
	e := evidence{users: users.of, unclaimed: map[object.Key]string{}}
	for _, s := range planned.Steps {
		if s.Err != nil || len(s.Takes()) == 0 {
			continue
		}
		if s.Live != nil {
			p.Report.AllowAnnotated(s.Live)
		}
		if r.savesData() {
			e.unclaimed[s.Key] = planned.Unclaimed(ctx, s)
		}
	}
	var err error
	if e.undeletable, err = cascade.ReadUndeletable(ctx, planned); err != nil || !r.savesData() {
		return e, err
	}
	return e, users.read(ctx, p.Client, r.set, planned.Loss().Claims())
}

// users knows which pods use which objects, in the namespaces that it has read.
// Pods that have ended, or are ending, use nothing.
type users struct {
	namespaces map[string]bool
	of         map[object.Key][]*object.Object
	findings   report.Findings
}

func newUsers() *users {
	return &users{namespaces: map[string]bool{}, of: map[object.Key][]*object.Object{}}
}

// read adds the pods of the objects' namespaces. Where the user may not list them, the app's workloads stand in for theirs.
func (u *users) read(ctx context.Context, client *cluster.Client, set declared.Set, near []object.Key) error {
	for _, namespace := range declared.Namespaces(near) {
		if u.namespaces[namespace] {
			continue
		}
		u.namespaces[namespace] = true
		pods, err := client.ListAll(ctx, cluster.Pods.Resource, cluster.ListOptions{
			Namespace: namespace, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
		})
		if apierrors.IsForbidden(err) {
			pods = workloadsIn(set, namespace)
			u.findings = append(u.findings,
				report.BeyondRights.Newf(
					"you may not list the pods of namespace %s, so only the app's own workloads hold what they use", namespace))
		} else if err != nil {
			return fmt.Errorf("see what the pods of namespace %s use: %w", namespace, err)
		}
		u.add(set, pods)
	}
	return nil
}

func (u *users) add(set declared.Set, pods []*object.Object) {
	for _, pod := range pods {
		if pod.Terminating || pod.Labels[object.TransientLabel] == "true" {
			continue
		}
		for _, used := range usedBy(set, pod) {
			u.of[used.To] = append(u.of[used.To], pod)
		}
	}
}

func workloadsIn(set declared.Set, namespace string) []*object.Object {
	return set.Manifests.Where(func(m *declared.Manifest) bool {
		_, runsPods := set.Relations.PodSpecPath(m.Key.GroupKind())
		return runsPods && m.Key.Namespace == namespace
	}).Objects()
}

// usedBy returns what a pod, or a workload's pods, need in order to start.
func usedBy(set declared.Set, o *object.Object) []relation.Reference {
	return slices.DeleteFunc(set.Relations.References(o, set.Future), func(used relation.Reference) bool {
		return used.To.Is(object.Namespace) || used.Rule == relation.OwnedBy || used.Rule == relation.DefinedBy
	})
}

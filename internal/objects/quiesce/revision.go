package quiesce

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// HeldRevision names the revision on which a StatefulSet's partition keeps its
// lower pods, or kept them until it was stopped. It is "" without a partition.
func HeldRevision(o *object.Object) string {
	if !o.Key.Is(object.StatefulSet) || o.Get("spec.updateStrategy.rollingUpdate.partition").Int() == 0 {
		return ""
	}
	if r, _ := readRecord(o); r.Revision != "" && len(r.Fields) > 0 {
		return r.Revision
	}
	return o.Get("status.currentRevision").Str
}

// RunsMixedRevisions reports whether some of a workload's pods are held on a revision that no new pod would get.
func RunsMixedRevisions(o *object.Object) bool {
	count := func(name string) int64 { return o.Get("status." + name).Int() }
	onDelete := o.Get("spec.updateStrategy.type").Str == "OnDelete"
	switch o.Key.GroupKind() {
	case object.StatefulSet:
		return onDelete && count("updatedReplicas") < count("replicas")
	case object.DaemonSet:
		return onDelete && count("updatedNumberScheduled") < count("currentNumberScheduled")
	case object.Deployment:
		return o.Get("spec.paused").Bool() && count("updatedReplicas") > 0 && count("updatedReplicas") < count("replicas")
	}
	return false
}

func (p *Plan) foreseeRevisionLoss(o *object.Object) {
	if o.Annotation(Annotation) == "" && RunsMixedRevisions(o) {
		p.tell(report.RevisionLost.On(o.Key, "%s has pods on an older revision, and starts them on its newest once it has been stopped",
			o.Key.Short()).
			Remedyf("finish or undo its rollout first"))
	}
}

// recallRevision prepares a StatefulSet for its start. With no replicas, its
// controller takes the rollout for finished and forgets what the partition held
// back. So it is shown the old template, and the resume brings back the new one.
func (p *Plan) recallRevision(ctx context.Context, key object.Key) error {
	if !key.Is(object.StatefulSet) {
		return nil
	}
	recalled := false
	err := p.change(ctx, key, func(ctx context.Context, o *object.Object) ([]byte, error) {
		r, err := readRecord(o)
		if err != nil || !p.holds(r) || r.Undone || r.Revision == "" || o.Get("spec.replicas").Int() > 0 {
			return nil, err
		}
		recalled = true
		if slices.ContainsFunc(r.Fields, field.isTemplate) || o.Get("status.updateRevision").Str == r.Revision &&
			o.Get("status.observedGeneration").Int() == o.Generation() {
			return nil, nil
		}
		return p.oldTemplatePatch(ctx, o, r)
	})
	if err != nil || !recalled {
		return err
	}
	resource, _ := p.catalog.Lookup(object.StatefulSet)
	return p.client.WaitObserved(ctx, resource, key)
}

func (p *Plan) oldTemplatePatch(ctx context.Context, o *object.Object, r record) ([]byte, error) {
	revision, err := p.get(ctx, object.NewKey(object.ControllerRevision, true, r.Revision, o.Key.Namespace))
	if err != nil {
		// Not wrapped: a missing revision must not pass for a missing workload.
		return nil, fmt.Errorf("the revision %s, on which its partition holds pods, cannot be read: %s", r.Revision, err.Error())
	}
	template := field{Path: []string{"template"}}
	// The record must hold the template exactly as the server will return it.
	resource, _ := p.catalog.Lookup(object.StatefulSet)
	proposed, err := p.client.Patch(ctx, resource, o.Key.Namespace, o.Key.Name, types.StrategicMergePatchType, []byte(revision.Get("data").Raw), cluster.WriteOptions{DryRun: true})
	if err != nil {
		return nil, err
	}
	if template.Stopped = []byte(proposed.Get("spec.template").Raw); template.isStopped(o) {
		return nil, nil
	}
	r.add(o, []field{template})
	return mergePatch(o, &r, []field{template}, field.after)
}

func (f field) isTemplate() bool { return slices.Equal(f.Path, []string{"template"}) }

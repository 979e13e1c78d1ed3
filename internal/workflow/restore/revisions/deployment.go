package revisions

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
)

func (k keeper) keepPaused(w rollout) error {
	var stored []*object.Object
	for _, it := range w.controlled {
		if it.Key.Is(object.ReplicaSet) {
			stored = append(stored, it.Source)
		}
	}
	running := runningSets(stored)
	if len(running) == 0 {
		if w.Source.Annotation(revisionAnnotation) == "" {
			return nil // It was paused before its first pod.
		}
		if w.Source.Get("status.updatedReplicas").Int() < w.Source.Get("status.replicas").Int() {
			w.loseIfCreated("gets no pods while it is paused, since its ReplicaSets are not in the restore")
			return nil
		}
		running = []*object.Object{w.Source}
	}
	templates := make([]template, len(running))
	for i, set := range running {
		var err error
		if templates[i], err = k.mapTemplate(w, k.draft.Mappings, set.Get("spec.template")); err != nil {
			return err
		}
	}
	if w.live != nil && !k.runsSets(w.live, templates) {
		k.loseIfKept(w)
	}
	if len(running) > 1 {
		if w.live == nil {
			return k.carrySets(w, running, templates)
		}
		w.loseIfCreated("was paused between revisions, and is made again with the oldest of them")
	}
	return w.setPrelude(templates[0], func(spec map[string]any) { delete(spec, "paused") })
}

// runningSets returns the ReplicaSets that have pods, oldest first, or else the one that would get them.
func runningSets(sets []*object.Object) []*object.Object {
	revision := func(set *object.Object) int64 { return gjson.Parse(set.Annotation(revisionAnnotation)).Int() }
	slices.SortFunc(sets, func(a, b *object.Object) int { return cmp.Compare(revision(a), revision(b)) })
	running := slices.DeleteFunc(slices.Clone(sets), func(set *object.Object) bool { return set.Get("spec.replicas").Int() == 0 })
	if len(running) == 0 && len(sets) > 0 {
		return sets[len(sets)-1:]
	}
	return running
}

// runsSets reports whether a live Deployment's pods have these templates, as far as the user may see.
func (k keeper) runsSets(live *object.Object, templates []template) bool {
	sets, err := k.ReplicaSets(live.Key.Namespace)
	sets = runningSets(slices.DeleteFunc(sets, func(set *object.Object) bool { return set.Controller() == nil || set.Controller().UID != live.UID }))
	return err != nil || slices.EqualFunc(sets, templates, func(set *object.Object, want template) bool {
		return object.Contains(decodeTemplate(set.Get("spec.template")), want)
	})
}

// carrySets restores the ReplicaSets of a Deployment that was paused in the middle of a rollout.
func (k keeper) carrySets(w rollout, sets []*object.Object, templates []template) error {
	for i, set := range sets {
		it := k.draft.Item(k.draft.Mappings.Key(set.Key))
		w.carry(it)
		err := it.Edit(func(u *unstructured.Unstructured) {
			const label = appsv1.DefaultDeploymentUniqueLabelKey
			_ = unstructured.SetNestedField(templates[i], set.Labels[label], "metadata", "labels", label) // Both are maps.
			object.Map(u.Object, "spec")["template"] = templates[i]
		})
		if err != nil {
			return err
		}
	}
	return nil
}

package cascade

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/plan"
)

// OrphanAhead prepares steps for pods that are deleted ahead of the undo backup. What such a
// pod owns must outlast it until then, so the collector never gets it.
func OrphanAhead(steps []*plan.Step, pods []*object.Object) {
	for _, s := range steps {
		if s.Orphan || s.Key.Is(object.Namespace) {
			continue // Its dependents are meant to stay, or go with it anyway.
		}
		for _, pod := range pods {
			if slices.ContainsFunc(s.Dependents, func(o *object.Object) bool { return owns(pod, o) }) {
				s.Orphan, s.OneByOne = true, true
			}
		}
	}
}

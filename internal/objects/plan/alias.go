package plan

import (
	"fmt"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// spareAliases keeps an object from being destroyed under a second kind, where the guards of its own do not see it.
func (g guard) spareAliases() {
	for _, s := range g.set.doomed() {
		original := g.around.originalOf(g.platforms.OriginalKey(s.Key))
		switch own := g.set.byKey[original]; {
		case original == s.Key:
		case own != nil && own.UID == s.UID:
			s.set(report.Skip, "is the same object as %s", original)
		case !holdsOthers(original):
		case s.Action == report.Replace && s.rejected == nil:
			s.Action = report.Update
		default:
			s.hold(fmt.Errorf("it is %s under another kind, and only as that can it be deleted safely", original.Short()), false)
		}
	}
}

// stepsOf returns the steps of an object, under any of its kinds.
func (g guard) stepsOf(original object.Key) (steps []*Step) {
	for _, key := range append([]object.Key{original}, g.around.aliases[original]...) {
		if s := g.set.byKey[key]; s != nil {
			steps = append(steps, s)
		}
	}
	return steps
}

package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
)

// phase orders what no reference does.
type phase int

const (
	// Configuration and claims come first, so that no controller makes its own.
	phaseBase phase = iota
	// Custom resources have their status before any operator starts.
	phaseCustom
	phaseWorkload
	// Custom resources are deleted while the operators that finalize them still run.
	phaseFinalized
	// What can turn requests down comes last, and goes first.
	phaseGate
)

var gates = []schema.GroupKind{
	object.MutatingWebhooks, object.ValidatingWebhooks, object.APIService, object.ResourceQuota,
	{Group: object.MutatingWebhooks.Group, Kind: "MutatingAdmissionPolicyBinding"},
	{Group: object.MutatingWebhooks.Group, Kind: "ValidatingAdmissionPolicyBinding"},
}

type rank struct {
	wave  int
	phase phase
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.wave, other.wave), cmp.Compare(r.phase, other.phase))
}

func (s *Step) ownRank() rank {
	var r rank
	if s.Desired != nil {
		r.wave = s.Desired.Wave
	} else if s.removal != nil {
		r.wave = s.removal.Wave
	}
	switch {
	case s.Run != nil:
	case slices.Contains(gates, s.Key.GroupKind()):
		r.phase = phaseGate
	case !cluster.IsBuiltInGroup(s.Key.Group) && s.Desired == nil:
		r.phase = phaseFinalized
	case s.Workload:
		r.phase = phaseWorkload
	case !cluster.IsBuiltInGroup(s.Key.Group):
		r.phase = phaseCustom
	}
	return r
}

// graph is a set of steps while they are put in order.
type graph struct {
	set   *stepSet
	steps []*Step
	ranks map[*Step]rank
	// waitsForTask marks the steps that, however indirectly, need a task.
	waitsForTask map[*Step]bool
}

// newGraph links each step to the steps that its object refers to.
func newGraph(set *stepSet, steps []*Step) *graph {
	g := &graph{set: set, steps: slices.Clone(steps), ranks: map[*Step]rank{}, waitsForTask: map[*Step]bool{}}
	targets := relation.NewIndex(keysOf(steps))
	for _, s := range steps {
		g.ranks[s] = s.ownRank()
		for _, reference := range g.set.relations.References(s.object(), g.set.future) {
			if !reference.Orders || reference.Rule == relation.OwnedBy {
				continue
			}
			for _, key := range targets.Resolve(reference) {
				s.Needs = append(s.Needs, g.set.byKey[key])
			}
		}
	}
	return g
}

func (s *Step) object() *object.Object {
	if s.Desired != nil {
		return s.Desired.Object
	}
	return s.Live
}

// orderWrites returns the graph of the writes and the tasks. webhooks are the configurations that the cluster has.
func orderWrites(set *stepSet, tasks []Task, webhooks []*object.Object) []*Step {
	g := newGraph(set, set.writes)
	for _, s := range set.writes {
		s.Needs = append(s.Needs, g.set.byKey.desiredSteps(s.Desired.Needs)...)
	}
	for _, task := range tasks {
		g.addTask(task)
	}
	g.orderBackends(webhooks)
	g.propagate()
	g.holdOperators()
	for _, s := range set.writes {
		g.followOwners(s)
	}
	g.addBarriers()
	return g.steps
}

func (g *graph) addTask(task Task) {
	t := &Step{Reason: task.Name, Run: task.Run, Needs: g.set.byKey.desiredSteps(task.Needs)}
	for _, s := range g.set.byKey.desiredSteps(task.Before) {
		s.Needs = append(s.Needs, t)
	}
	g.steps = append(g.steps, t)
}

// propagate breaks cycles of references, and raises each step to the rank of what it needs.
func (g *graph) propagate() {
	const entered, left = 1, 2
	state := map[*Step]int{}
	var visit func(*Step)
	visit = func(s *Step) {
		if state[s] != 0 {
			return
		}
		state[s] = entered
		s.Needs = slices.DeleteFunc(s.Needs, func(need *Step) bool {
			visit(need)
			return state[need] == entered
		})
		for _, need := range s.Needs {
			if g.ranks[need].compare(g.ranks[s]) > 0 {
				g.ranks[s] = g.ranks[need]
			}
			g.waitsForTask[s] = g.waitsForTask[s] || g.waitsForTask[need]
		}
		g.waitsForTask[s] = g.waitsForTask[s] || s.Run != nil
		state[s] = left
	}
	// Starting at those who need a task means that a cycle is never broken there.
	for _, s := range g.steps {
		if slices.ContainsFunc(s.Needs, func(need *Step) bool { return need.Run != nil }) {
			visit(s)
		}
	}
	for _, s := range g.steps {
		visit(s)
	}
}

// followOwners puts a step after its owners where that is free. Any other link
// to an owner is made once both exist.
func (g *graph) followOwners(s *Step) {
	for _, owner := range s.Owners {
		o := owner.Step
		if o.Desired != nil && g.ranks[o] == g.ranks[s] && !g.waitsForTask[o] && !g.reaches(o, s, map[*Step]bool{}) {
			s.After = append(s.After, o)
		}
	}
}

func (g *graph) reaches(from, to *Step, seen map[*Step]bool) bool {
	if from == to {
		return true
	}
	if seen[from] || g.ranks[from] != g.ranks[to] {
		return false
	}
	seen[from] = true
	return slices.ContainsFunc(slices.Concat(from.Needs, from.After), func(next *Step) bool { return g.reaches(next, to, seen) })
}

// addBarriers makes each rank follow the one before it. Only gates wait for
// tasks that they do not need: a volume may need a workload to provision it.
func (g *graph) addBarriers() {
	byRank := map[rank][]*Step{}
	for _, s := range g.steps {
		byRank[g.ranks[s]] = append(byRank[g.ranks[s]], s)
	}
	var earlier, postponed []*Step
	for _, r := range slices.SortedFunc(maps.Keys(byRank), rank.compare) {
		barrier := &Step{After: earlier}
		if r.phase == phaseGate {
			barrier.After, postponed = append(barrier.After, postponed...), nil
		}
		g.steps = append(g.steps, barrier)
		earlier = []*Step{barrier}
		for _, s := range byRank[r] {
			s.After = append(s.After, barrier)
			if g.waitsForTask[s] {
				postponed = append(postponed, s)
			} else {
				earlier = append(earlier, s)
			}
		}
	}
}

// orderDeletes orders the deletions as if they were creations, and turns every edge around.
func orderDeletes(set *stepSet) []*Step {
	g := newGraph(set, slices.DeleteFunc(slices.Clone(set.removals), func(s *Step) bool { return s.Action != report.Delete || s.Err != nil }))
	g.propagate()
	g.addBarriers()
	needs, after := map[*Step][]*Step{}, map[*Step][]*Step{}
	for _, s := range g.steps {
		for _, other := range s.Needs {
			needs[other] = append(needs[other], s)
		}
		for _, other := range s.After {
			after[other] = append(after[other], s)
		}
	}
	for _, s := range g.steps {
		s.Needs, s.After = needs[s], after[s]
	}
	return g.steps
}

package model

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var generator = Generator{Operations: Operations, Faults: []Fault{{Name: "kill", Weight: 20}, {Name: "cut", Weight: 20, Needs: UsesCluster}}}

// simulate draws steps for a davit that does just what the model says.
func simulate(seed uint64, length int) (steps []Step) {
	s := start()
	for i := range length {
		step := generator.Next(Rand(seed, 1, i), s)
		for _, c := range step.Commands {
			if c.BacksUp {
				s.Backups = append(s.Backups, stored(fmt.Sprint("b", i, c.Lane), s.Live()))
			} else if c.Reads != "" {
				s.Backups = append(s.Backups, stored(fmt.Sprint("undo", i, c.Lane), s.Live()))
			}
			s = apply(s, []Run{{Command: c}})
			s.Backups = slices.DeleteFunc(s.Backups, func(b Backup) bool { return slices.Contains(c.Deletes, b.Name) })
		}
		steps = append(steps, step)
	}
	return steps
}

func script(steps []Step) string {
	var text strings.Builder
	for _, step := range steps {
		for _, c := range step.Commands {
			fmt.Fprintln(&text, step, c.Args, c.Manifests)
		}
	}
	return text.String()
}

func TestStepsFollowFromTheSeed(t *testing.T) {
	first := script(simulate(1, 100))
	if script(simulate(1, 100)) != first {
		t.Error("one seed gave two scripts")
	}
	if script(simulate(2, 100)) == first {
		t.Error("two seeds gave one script")
	}
}

func TestEveryRowIsDrawnAndOnlyWhereItFits(t *testing.T) {
	drawn := map[string]bool{}
	for _, step := range simulate(1, 500) {
		first := step.Commands[0]
		drawn[first.Operation.Name], drawn[step.Fault] = true, true
		if step.Fault == "cut" && !first.Operation.Traits.Has(UsesCluster) {
			t.Errorf("%v: it has no connection to cut", step)
		}
		if len(step.Commands) == 2 {
			drawn[first.Title()+" beside "+step.Commands[1].Title()] = true
		}
	}
	want := []string{"kill", "cut", "restore create beside restore create", "backup create beside restore create"}
	for _, operation := range Operations {
		want = append(want, operation.Name)
	}
	for _, name := range want {
		if !drawn[name] {
			t.Errorf("%s was never drawn", name)
		}
	}
	for _, name := range []string{"sync beside restore create", "migrate cutover beside backup create"} {
		if drawn[name] {
			t.Errorf("%s was drawn, of which davit promises nothing", name)
		}
	}
}

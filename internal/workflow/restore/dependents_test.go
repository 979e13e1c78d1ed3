package restore

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/plan"
)

func TestUnlistedDependentsAreSparedOrTheirOwnerIsHeld(t *testing.T) {
	type outcome struct{ spared, held, gap bool }
	podless := cascade.Undeletable{"shop": {object.Pod}}
	for name, c := range map[string]struct {
		action      report.Action
		undeletable cascade.Undeletable
		allow       []report.Code
		want        outcome
	}{
		"pruned":                   {action: report.Delete, want: outcome{spared: true}},
		"replaced":                 {action: report.Replace, want: outcome{spared: true}},
		"updated":                  {action: report.Update},
		"pruned, pods are stuck":   {action: report.Delete, undeletable: podless, want: outcome{held: true, gap: true}},
		"replaced, pods are stuck": {action: report.Replace, undeletable: podless, want: outcome{held: true, gap: true}},
		"accepted":                 {action: report.Delete, undeletable: podless, allow: []report.Code{report.DataNotSaved}},
	} {
		job := &object.Object{Key: object.NewKey(object.Job, true, "a", "shop")}
		s := &plan.Step{Key: job.Key, Live: job, Action: c.action, Unlisted: []object.Resource{{Kind: "Secret", Plural: "secrets"}}}
		input := plan.Input{Removals: []plan.Removal{{Key: job.Key}}, Desired: []plan.Desired{{Object: job, Policy: plan.Replace}}}
		r := report.New("restore", "a")
		r.Allow(c.allow...)
		held := holdAll(input, spareDependents([]*plan.Step{s}, c.undeletable, r)) &&
			input.Removals[0].Hold != "" && input.Desired[0].Policy == plan.Leave
		if got := (outcome{s.OneByOne, held, r.HasGaps()}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

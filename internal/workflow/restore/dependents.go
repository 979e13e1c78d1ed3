package restore

import (
	"context"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/plan"
)

// planSparingDependents keeps a prune or a replacement from taking along what the user may not list, and so no undo
// backup holds. It plans again after a hold, since an object that stays keeps its namespace and its claims.
func (p planner) planSparingDependents(ctx context.Context, input plan.Input, maker plan.Planner) (*plan.Plan, error) {
	for {
		made, err := maker.Make(ctx, input)
		if err != nil || !p.order.takesUndo() {
			return made, err
		}
		undeletable, err := cascade.ReadUndeletable(ctx, made)
		if err != nil {
			return made, err
		}
		if !holdAll(input, spareDependents(made.Steps, undeletable, p.report)) {
			return made, nil
		}
	}
}

// spareDependents returns why some objects must stay, since their dependents cannot be spared.
func spareDependents(steps []*plan.Step, undeletable cascade.Undeletable, r *report.Report) (holds map[object.Key]string) {
	holds = map[object.Key]string{}
	for _, s := range steps {
		method := cascade.Choose(s, undeletable)
		if method == cascade.Collector {
			continue
		}
		r.AllowAnnotated(s.Live)
		if method == cascade.None {
			r.Record(cascade.NotSaved(s, cascade.Unsaved(s)))
		}
		switch {
		case r.Allows(report.DataNotSaved, s.Key):
		case method == cascade.None:
			holds[s.Key] = "no undo backup can hold " + cascade.Unsaved(s)
		default:
			cascade.Spare(s)
		}
	}
	return holds
}

// holdAll writes holds into a plan's input, and reports whether there are any.
func holdAll(input plan.Input, holds map[object.Key]string) bool {
	for i, removal := range input.Removals {
		if reason, held := holds[removal.Key]; held {
			input.Removals[i].Hold, input.Removals[i].Expected = reason, true
		}
	}
	for i, desired := range input.Desired {
		if reason, held := holds[desired.Object.Key]; held {
			input.Desired[i].Policy, input.Desired[i].ReplaceIfInvalid, input.Desired[i].Note = plan.Leave, false, reason
		}
	}
	return len(holds) > 0
}

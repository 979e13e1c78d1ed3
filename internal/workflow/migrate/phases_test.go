package migrate

import (
	"errors"
	"io"
	"net/url"
	"slices"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/migrate/record"
)

const refused course = ""

var recorded = record.Spec{Rules: &scope.Rules{Filter: scope.Filter{IncludeNamespaces: []string{"shop"}}}}

func TestTheCourseOfEachStepFromEachPhase(t *testing.T) {
	steps := []v1alpha1.MigrationStep{v1alpha1.StepPlan, v1alpha1.StepStage, v1alpha1.StepCutover, v1alpha1.StepRollback}
	for phase, want := range map[record.Phase][4]course{
		record.Planned:     {measure, warmCopy, move, undo},
		record.Staging:     {measure, warmCopy, move, undo},
		record.Staged:      {measure, warmCopy, move, undo},
		record.Stopping:    {refused, refused, resumeMove, undo},
		record.Starting:    {refused, refused, finishMove, undo},
		record.Completed:   {refused, refused, confirm, undo},
		record.RollingBack: {refused, refused, refused, undo},
		record.RolledBack:  {measure, warmCopy, move, undo},
	} {
		for i, step := range steps {
			got, err := chooseCourse(step, "m", &record.Record{Phase: phase, Spec: recorded}, recorded)
			if got != want[i] || report.IsRefusal(err) != (want[i] == refused) {
				t.Errorf("%s in %s: %q, %v; want %q", step, phase, got, err, want[i])
			}
		}
	}
}

func TestWhatMayChangeOnceTheAppHasLeft(t *testing.T) {
	remapped := record.Spec{Mappings: v1alpha1.Mappings{NamespaceMappings: map[string]string{"a": "b"}}}
	reselected := record.Spec{Rules: new(scope.Rules)}
	completed := record.Spec{Rules: &scope.Rules{Filter: recorded.Rules.Filter, NamespacesOnly: true}}
	completed.Rules.Filter.Exclude("backups.davit.dev")
	for name, c := range map[string]struct {
		step  v1alpha1.MigrationStep
		phase record.Phase
		spec  record.Spec
		want  course
	}{
		"mappings, at the source":   {v1alpha1.StepCutover, record.Staged, remapped, move},
		"mappings, in a cutover":    {v1alpha1.StepCutover, record.Starting, remapped, refused},
		"mappings, in a rollback":   {v1alpha1.StepRollback, record.Completed, remapped, refused},
		"selection, in a cutover":   {v1alpha1.StepCutover, record.Starting, reselected, finishMove},
		"selection, when completed": {v1alpha1.StepCutover, record.Completed, reselected, refused},
		"what davit adds to it":     {v1alpha1.StepCutover, record.Completed, completed, confirm},
	} {
		got, err := chooseCourse(c.step, "m", &record.Record{Phase: c.phase, Spec: recorded}, c.spec)
		if got != c.want || (err != nil) != (c.want == refused) {
			t.Errorf("%s: %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestRecoveryFromAFailedCutover(t *testing.T) {
	for _, c := range []struct {
		phase             record.Phase
		takenOver, mayRun bool
		want              recovery
	}{
		{record.Staging, false, false, leaveAlone},
		{record.Stopping, false, false, restartSource},
		{record.Stopping, true, false, leaveAlone},
		{record.Starting, false, false, takeBack},
		{record.Starting, false, true, askUser},
		{record.Starting, true, false, leaveAlone},
	} {
		if got := chooseRecovery(c.phase, c.takenOver, c.mayRun); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func codesOf(findings report.Findings) (codes []report.Code) {
	for _, f := range findings {
		codes = append(codes, f.Code)
	}
	return codes
}

func TestWhenARollbackMayBegin(t *testing.T) {
	gone, behind := errors.New("unreachable"), []report.Code{report.WritesLeftBehind}
	for name, c := range map[string]struct {
		facts   rollbackFacts
		want    []report.Code
		refused bool
	}{
		"nothing has moved":     {facts: rollbackFacts{phase: record.Staged}, want: []report.Code{report.NothingToDo}},
		"the source is stopped": {facts: rollbackFacts{phase: record.Stopping, restarts: 1}},
		"after a cutover":       {facts: rollbackFacts{phase: record.Completed, started: true, stops: 1, restarts: 1}, want: behind},
		"no destination":        {facts: rollbackFacts{phase: record.Completed, started: true, unstoppable: gone}, refused: true},
		"no destination, forced": {
			facts: rollbackFacts{phase: record.Completed, started: true, unstoppable: gone, force: true}, want: behind,
		},
		"no source":           {facts: rollbackFacts{phase: record.Completed, started: true, stops: 1}, refused: true},
		"no source, forced":   {facts: rollbackFacts{phase: record.Completed, started: true, stops: 1, force: true}, want: behind},
		"after a forced one":  {facts: rollbackFacts{phase: record.RolledBack, started: true, stops: 1}, want: behind},
		"after a killed one":  {facts: rollbackFacts{phase: record.RollingBack, started: true, stops: 1}, want: behind},
		"an app with no pods": {facts: rollbackFacts{phase: record.Completed, started: true}, want: behind},
	} {
		if findings, err := c.facts.judge("old", "new"); report.IsRefusal(err) != c.refused || !slices.Equal(codesOf(findings), c.want) {
			t.Errorf("%s: %v, %v", name, findings, err)
		}
	}
}

func TestWhichFailedWritesMayHaveStartedTheApp(t *testing.T) {
	deployment := object.NewKey(object.Deployment, true, "web", "shop")
	denied, lost := errors.New("denied"), &url.Error{Err: io.EOF}
	for name, c := range map[string]struct {
		step plan.Step
		want bool
	}{
		"a workload":        {plan.Step{Key: deployment, Workload: true, Action: report.Create}, true},
		"one turned down":   {plan.Step{Key: deployment, Workload: true, Action: report.Create, Err: denied}, false},
		"one unanswered":    {plan.Step{Key: deployment, Workload: true, Action: report.Create, Err: lost}, true},
		"one half made":     {plan.Step{Key: deployment, Workload: true, Action: report.Create, Err: denied, UID: "u"}, true},
		"one left alone":    {plan.Step{Key: deployment, Workload: true, Action: report.Unchanged}, false},
		"a claim":           {plan.Step{Key: object.ClaimKey("shop", "data"), Action: report.Create}, false},
		"a custom resource": {plan.Step{Key: object.Key{Group: "example.com", Kind: "Database"}, Action: report.Create}, true},
	} {
		if got := mayHaveStarted(&c.step); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

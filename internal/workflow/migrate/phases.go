package migrate

import (
	"maps"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/record"
)

// A course is what a step does from the phase in which it finds the migration.
type course string

const (
	// measure checks both sides and reads the volumes' sizes.
	measure course = "measure"
	// warmCopy copies while the app runs.
	warmCopy course = "warm copy"
	// move is a whole cutover.
	move course = "move"
	// resumeMove is one whose source may be stopped already, and which starts it again whatever fails.
	resumeMove course = "resume the move"
	// finishMove starts the destination on the data that it has, and copies nothing.
	finishMove course = "finish the move"
	// confirm only looks whether the source has stayed stopped.
	confirm course = "confirm"
	// undo stops the destination if it may run, and starts the source.
	undo course = "undo"
)

var (
	coursesAtSource = map[v1alpha1.MigrationStep]course{
		v1alpha1.StepPlan: measure, v1alpha1.StepStage: warmCopy, v1alpha1.StepCutover: move,
	}
	coursesOfRerun = map[record.Phase]course{record.Stopping: resumeMove, record.Starting: finishMove, record.Completed: confirm}
)

// chooseCourse refuses a step that makes no sense in the recorded phase. spec is the recorded one with the step's laid over it.
func chooseCourse(step v1alpha1.MigrationStep, name string, r *record.Record, spec record.Spec) (course, error) {
	switch phase := r.Phase; {
	case phase.AtSource() && step != v1alpha1.StepRollback:
		return coursesAtSource[step], nil
	case !phase.AtSource() && !maps.Equal(r.Spec.NamespaceMappings, spec.NamespaceMappings):
		return "", report.Refusef("migration %s is in phase %s, so its namespace mappings cannot change: roll it back first", name, phase)
	case step == v1alpha1.StepRollback:
		return undo, nil
	case phase == record.RollingBack:
		return "", report.Refusef("the rollback of migration %s did not finish: run %s again", name, rollbackStep)
	case step == v1alpha1.StepCutover && phase == record.Completed && !selectsAlike(spec.Rules, r.Spec.Rules):
		return "", report.Refusef("migration %s is complete, with another selection: choose another name", name)
	case step == v1alpha1.StepCutover:
		return coursesOfRerun[phase], nil
	case phase == record.Completed:
		return "", report.Refusef("migration %s is complete, and the app has run on the destination's claims: to copy over them, run "+
			"%s and then give %s", name, rollbackStep, report.Setting("overwrite"))
	default:
		return "", report.Refusef("the cutover of migration %s did not finish (phase %s): run %s again, or %s",
			name, phase, cutoverStep, rollbackStep)
	}
}

// goesTo reports whether a destination is the recorded one.
func goesTo(r *record.Record, source, destination cluster.Identity) bool {
	// Those who cannot read its ID know a cluster by its address, of which it may have several.
	return r.Destination.Same(destination) || r.Source.Same(r.Destination) && source.Same(destination)
}

// A recovery is what a cutover does about its own failure.
type recovery string

const (
	// leaveAlone is for a source that runs, or that is another runner's by now.
	leaveAlone recovery = "leave alone"
	// askUser is for a destination that may have run, and so may have the newest data.
	askUser recovery = "ask the user"
	// restartSource is for a destination to which the data was not yet handed.
	restartSource recovery = "restart the source"
	// takeBack first undoes what the destination was given.
	takeBack recovery = "take back"
)

func chooseRecovery(phase record.Phase, takenOver, destinationMayRun bool) recovery {
	switch {
	case phase.AtSource() || takenOver:
		return leaveAlone
	case destinationMayRun:
		return askUser
	case phase == record.Starting:
		return takeBack
	}
	return restartSource
}

// rollbackFacts decide whether a rollback may begin.
type rollbackFacts struct {
	phase          record.Phase
	started, force bool
	// stops and restarts count the workloads that it would stop and start.
	stops, restarts int
	// unstoppable is why the destination cannot be stopped, if it cannot.
	unstoppable error
}

func (f rollbackFacts) judge(source, destination string) (report.Findings, error) {
	// After a forced or an interrupted rollback the source may have been started already.
	repeated := f.phase.AtSource() || f.phase == record.RollingBack
	switch {
	case !f.started && f.phase.AtSource():
		return report.Findings{report.NothingToDo.Newf("the app already runs at the source, so there is nothing to stop or start")}, nil
	case !f.started:
		return nil, nil
	case f.force:
	case f.unstoppable != nil:
		return nil, report.Refusef("the app cannot be stopped in %s: %w; %s starts the source all the same, so that both may run",
			destination, f.unstoppable, report.Setting("force"))
	case f.stops > 0 && f.restarts == 0 && !repeated:
		return nil, report.Refusef("%s no longer has any workload that this migration stopped, so the app would run nowhere; %s "+
			"stops the destination all the same", source, report.Setting("force"))
	}
	return report.Findings{
		report.WritesLeftBehind.Newf("whatever the app has written since the cutover stays behind, in the claims of the destination"),
	}, nil
}

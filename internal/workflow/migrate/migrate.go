// Package migrate moves a running application to another cluster, namespace or
// storage class, with its volumes copied directly between mover pods.
//
// Every step begins by reading the migration's record, and may be killed at any
// moment: the next one, from any machine, finishes or undoes its work. phases.go
// decides what a step does, preflight.go reads and plans, and cutover.go, start.go
// and rollback.go act.
package migrate

import (
	"cmp"
	"context"
	"fmt"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/migrate/copier"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/settings"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// A route is a migration as all its steps see it: its name, its two sides, and the user's choices.
type route struct {
	name string
	side.Pair
	spec record.Spec
}

func (r route) mappings() rewrite.Mappings { return rewrite.Mappings{Mappings: r.spec.Mappings} }

// A run is one step. Once it is open, only its record and its report change.
type run struct {
	route
	request *v1alpha1.MigrationSpec
	step    v1alpha1.MigrationStep
	dryRun  bool
	// config is zero in a rollback, which copies nothing.
	config settings.Config
	store  *record.Store
	report *Report
}

// open reaches both clusters, reads the record, and lays the request over it.
func open(ctx context.Context, env workflow.Env, request *v1alpha1.Migration, store *record.Store, result *Report) (*run, error) {
	step := StepOf(request)
	isRollback := step == v1alpha1.StepRollback
	destination, err := env.Destination(ctx)
	if err != nil && isRollback && request.Spec.Force {
		// A lost cluster's context may be gone too. The record tells that this is not the one.
		destination = env.Cluster
		result.Record(report.DestinationNotDown.Newf("%v", err))
	} else if err != nil {
		return nil, err
	}
	given, err := choicesOf(env, request.Spec)
	if err != nil {
		return nil, report.Refuse(err)
	}
	sides := side.Connect(ctx, env.Cluster, destination)
	if sides.Source.Err != nil || sides.Destination.Err != nil && !isRollback {
		return nil, report.Refuse(cmp.Or(sides.Source.Err, sides.Destination.Err))
	}
	if env.DryRun {
		err = store.Load(ctx)
	} else {
		err = store.LoadIdle(ctx, string(step))
	}
	if err == nil && !isRollback {
		given.Rules, err = rulesOf(ctx, env, request, sides, store.Exists())
	}
	if err != nil {
		return nil, err
	}
	r := &run{
		route:   route{NameOf(request), sides, store.Record().Spec.With(given)},
		request: &request.Spec, step: step, dryRun: env.DryRun, store: store, report: result,
	}
	result.Allow(r.spec.Allow...)
	if err := r.checkRoute(); err != nil || isRollback {
		return r, report.Refuse(err)
	}
	shared, findings, err := settings.ReadShared(ctx, sides.Destination)
	if result.Record(findings...); err != nil {
		return nil, err
	}
	t, err := tune(shared, r.spec, request)
	r.config, r.spec.Settings, result.Settings = t.config, settings.Text(t.remembered), settings.Text(t.merged)
	return r, report.Refuse(err)
}

func (r *run) checkRoute() error {
	rec, isRollback := r.store.Record(), r.step == v1alpha1.StepRollback
	switch {
	case !r.store.Exists() && (r.spec.Rules == nil || isRollback):
		return r.store.Missing()
	case r.store.Exists() && r.Destination.Err == nil && !goesTo(rec, r.Source.Identity, r.Destination.Identity):
		// For a rollback that is as if it could not be reached: it may be gone for good.
		r.Destination.Err = fmt.Errorf("migration %s goes to the cluster at %s, which %s is not", r.name, rec.Destination.Server,
			r.Destination.Name())
		if !isRollback {
			return fmt.Errorf("%w: correct --to-context, or choose another name", r.Destination.Err)
		}
	}
	if policy := r.spec.Policy; policy != "" && policy != plan.Leave && policy != plan.Update {
		return fmt.Errorf("a migration takes no undo backup, so its policy for existing objects is none or update, not %q", policy)
	}
	return r.mappings().Validate()
}

// A tuning is a step's transfer: all that was chosen, what of it the record keeps, and what the movers get.
type tuning struct {
	merged, remembered v1alpha1.Transfer
	config             settings.Config
}

// tune lays the request's settings over the recorded ones, and those over the destination's.
func tune(shared settings.Shared, spec record.Spec, request *v1alpha1.Migration) (t tuning, _ error) {
	recorded, err := settings.Parse(spec.Settings)
	if err != nil {
		return t, err
	}
	t.remembered = settings.Merge(recorded, request.Spec.Transfer)
	if t.merged, t.config, err = shared.Under(t.remembered); err != nil {
		return t, err
	}
	// A rehearsal's options would turn every later step into one. A plan rehearses nothing, so it keeps them for the next.
	if t.config.Rsync.DryRun() && StepOf(request) != v1alpha1.StepPlan {
		t.remembered.RsyncOptExtras = recorded.RsyncOptExtras
	}
	t.config.Movers.MoverPods = request.Spec.MoverPods
	t.config.Movers.MoverImage = cmp.Or(spec.MoverImage, spec.DefaultMoverImage)
	if t.config.Movers.MoverImagePullSecrets = spec.MoverPullSecrets; len(spec.MoverPullSecrets) == 0 {
		t.config.Movers.MoverImagePullSecrets = spec.DefaultMoverPullSecrets
	}
	return t, t.config.Movers.Validate()
}

// follow takes the step. It fills p in as far as it gets, for the report.
func (r *run) follow(ctx context.Context, p *movePlan) error {
	course, err := chooseCourse(r.step, r.name, r.store.Record(), r.spec)
	switch {
	case err != nil:
		return err
	case course == undo:
		return rollBack(ctx, r)
	case course == confirm:
		r.report.Record(report.NothingToDo.Newf("migration %s was already complete, so nothing was done", r.name))
		findings, err := checkSourceStaysStopped(ctx, r.route, r.store.Record())
		r.report.Record(findings...)
		return err
	case course == finishMove:
		return finishCutover(ctx, r, p)
	case course == resumeMove && !r.dryRun:
		return resumeCutover(ctx, r, p)
	}
	if *p, err = preflight(ctx, r); err != nil || r.dryRun {
		return err
	}
	return r.holding(ctx, p, func(ctx context.Context, leases *claimLeases) error {
		if course == measure {
			return p.copier.Measure(ctx)
		}
		if err := r.store.SetPhase(ctx, record.Staging); err != nil {
			return err
		}
		if course == move && !r.config.Rsync.DryRun() {
			return cutOver(ctx, r, p, leases)
		}
		if _, err := stage(ctx, r, p.copier, leases); err != nil {
			return err
		}
		if !r.config.Rsync.DryRun() {
			return r.store.SetPhase(ctx, record.Staged)
		}
		r.report.Record(report.CopyRehearsed.Newf("rsync ran with --dry-run: no data was copied, and nothing was stopped or cut over").
			Remedyf("for the real thing, give %s without it", report.Setting("rsyncOptExtras")))
		return r.store.SetPhase(ctx, record.Planned)
	})
}

// stage prepares the destination, stops whatever uses a claim that is to be overwritten,
// and makes a warm copy. The context that it returns holds the leases of the destination's claims.
func stage(ctx context.Context, r *run, data *copier.Copier, leases *claimLeases) (context.Context, error) {
	if err := data.PrepareNamespaces(ctx); err != nil {
		return ctx, err
	}
	targets := data.Volumes().Targets()
	ctx, err := leases.hold(ctx, r.Destination, targets)
	if err != nil {
		return ctx, err
	}
	users, err := r.workloads().usingTargets(ctx, targets)
	if err == nil {
		// A cutover goes on to resume them.
		if err = users.Stop(ctx); r.step == v1alpha1.StepStage || r.config.Rsync.DryRun() {
			r.report.Record(users.LeftPaused(ctx)...)
		}
	}
	if err != nil {
		return ctx, r.Destination.Wrap(err)
	}
	return ctx, data.Stage(ctx)
}

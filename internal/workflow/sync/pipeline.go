package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/apply"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/variant"
)

// StageStatus is how far a stage got.
type StageStatus string

// The statuses of stages.
const (
	StageNotRun   StageStatus = "NotRun"
	StageComplete StageStatus = "Complete"
	StageFailed   StageStatus = "Failed"
)

// StageResult accounts for one stage of a pipeline.
type StageResult struct {
	Name   string      `json:"name"`
	Status StageStatus `json:"status"`
}

// A pipeline is a rollout in stages, from its planning to its end. Package variant says what the stages make.
type pipeline struct {
	spec    *appspec.Rollout
	report  *Report
	changes applier
	rollout rollout
	stages  []variant.Stage
	// running is the revision before this one; nil if none is on record.
	running declared.List
	// before is the inventory as the pipeline found it.
	before change.Entries
}

// planPipeline returns nil if this sync goes without the pipeline.
func planPipeline(ctx context.Context, changes applier, watch rollout, r *Report) (*pipeline, error) {
	spec, set, app := changes.source.spec.Rollout, changes.source.set, changes.app
	if spec == nil || len(spec.Stages) == 0 {
		return nil, nil
	}
	running, err := runningRevision(ctx, app, set.Manifests)
	if err != nil {
		return nil, err
	}
	stages, findings, err := variant.Maker{Rollout: spec, Relations: set.Relations}.Plan(running, set.Manifests)
	r.Record(findings...)
	if err == nil && stages == nil && running == nil {
		report.Notef(ctx, "app %s has no running revision on record, so this sync goes without its pipeline", app.Name)
	}
	if stages == nil {
		return nil, err
	}
	if changes.source.chart != nil {
		changes.source.stored = running.Objects()
	}
	return &pipeline{
		spec: spec, report: r, changes: changes, rollout: watch, stages: stages, running: running, before: maps.Clone(app.Entries),
	}, nil
}

// runningRevision returns the manifests on record, with the ignored fields of the next ones.
func runningRevision(ctx context.Context, app *change.Inventory, next declared.List) (declared.List, error) {
	if !app.HasRevision() {
		return nil, nil
	}
	objects, err := app.Store.Revision(ctx, app.App)
	byKey, running := next.ByKey(), make(declared.List, len(objects))
	for i, o := range objects {
		if running[i] = declared.Stored(o, "the running revision"); byKey[o.Key] != nil {
			running[i].Ignored = byKey[o.Key].Ignored
		}
	}
	return running, err
}

// checkNames refuses a pipeline whose variants' names are taken. They are
// never adopted, since they are deleted at the end.
func (p *pipeline) checkNames(ctx context.Context) error {
	for _, s := range p.stages {
		for key, found := range p.rollout.client.GetMetadataByKeys(ctx, p.changes.source.set.Future, s.Objects.Keys()) {
			if entry := p.before[key]; found.Object != nil && (entry.UID != found.Object.UID || entry.Role != inventory.Variant) {
				return report.Refusef("stage %s needs the name of %s, which exists; delete that, or give the stage another suffix",
					s.Name, key.Short())
			}
		}
	}
	return nil
}

func (p *pipeline) listStages() {
	for _, s := range p.stages {
		p.report.Stages = append(p.report.Stages, StageResult{s.Name, StageNotRun})
	}
}

func (p *pipeline) preview() {
	p.listStages()
	for _, s := range p.stages {
		for _, m := range s.Objects {
			p.report.Add(report.Item{Key: m.Key, Action: report.Create, Reason: "is made by stage " + s.Name + ", and deleted by the end"})
		}
	}
}

// run runs the stages, rolls back if one fails, and leaves no variant
// behind. It returns the change that rolled out the new revision, if that stays.
func (p *pipeline) run(ctx context.Context) (*change.Change, error) {
	primary, err := p.runStages(ctx)
	if err == nil && primary == nil {
		p.report.Record(report.NoPrimaryStage.Newf("the pipeline has no stage that rolls out the primary variant, so the app stays as it was").
			Remedyf("add K8S_PRIMARY_ROLLOUT, or give %s", report.Setting("quick")))
	}
	ctx, cancel := p.changes.app.Afterwards(ctx, change.Timeout(p.rollout.request))
	defer cancel()
	if err != nil && primary != nil && !p.spec.KeepFailed {
		report.Notef(ctx, "rolling back")
		if cause := p.rollBack(ctx, primary); cause != nil {
			err = report.Errorf("%w; the rollback failed too: %w; sync the last good manifests with %s", err, cause, report.Setting("quick"))
		} else {
			primary, err = nil, fmt.Errorf("%w; the app was rolled back", err)
		}
	}
	_, variants := change.Undeclared(p.changes.app.Entries)
	return primary, cmp.Or(err, p.remove(ctx, variants, "the pipeline has ended"))
}

// runStages returns the change that rolled out the new revision, if that has begun.
func (p *pipeline) runStages(ctx context.Context) (primary *change.Change, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.spec.Timeout, fmt.Errorf("the app's timeout of %s ran out", p.spec.Timeout))
	defer cancel()
	p.listStages()
	for i, s := range p.stages {
		report.Notef(ctx, "stage %d of %d: %s", i+1, len(p.stages), s.Name)
		var c *change.Change
		if s.Action == appspec.RollOut {
			c, err = p.rollOut(ctx, s)
		} else {
			err = p.waitOrClean(ctx, s)
		}
		if c != nil && s.Variant == appspec.Primary {
			primary = c
		}
		if err != nil {
			p.report.Stages[i].Status = StageFailed
			return primary, change.Failure("stage "+s.Name+" failed", err)
		}
		p.report.Stages[i].Status = StageComplete
	}
	return primary, nil
}

func (p *pipeline) waitOrClean(ctx context.Context, s variant.Stage) error {
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("its timeout of %s ran out", s.Timeout))
		defer cancel()
	}
	if s.Action == appspec.Wait {
		return cluster.Sleep(ctx, s.Duration)
	}
	made := change.Entries{}
	for _, other := range p.stages {
		for _, m := range other.Objects {
			if entry, ok := p.changes.app.Entries[m.Key]; ok && other.Variant == s.Variant {
				made[m.Key] = entry
			}
		}
	}
	return p.remove(ctx, slices.Collect(maps.Values(made)), "stage "+s.Name+" removes it")
}

func (p *pipeline) rollOut(ctx context.Context, s variant.Stage) (*change.Change, error) {
	req := change.Request{Manifests: s.Objects, Role: inventory.Variant}
	if s.Variant == appspec.Primary {
		if err := p.changes.source.renewLookups(ctx); err != nil {
			return nil, err
		}
		req = change.Request{Manifests: p.changes.source.set.Manifests}
	}
	c, err := p.changes.bringAbout(ctx, req)
	if err != nil || c == nil || !p.rollout.request.Wait && s.Timeout == 0 {
		return c, err
	}
	ready, err := p.rollout.await(ctx, apply.Workloads(c.Plan), cmp.Or(s.Timeout, change.Timeout(p.rollout.request)))
	if err == nil && !ready {
		return c, errors.New("its workloads are not ready")
	}
	return c, err
}

func (p *pipeline) remove(ctx context.Context, variants []inventory.Entry, reason string) error {
	_, err := p.changes.bringAbout(ctx, change.Request{Leaving: variants, Role: inventory.Variant, Reason: reason})
	return change.Failure("remove the variants", err)
}

// rollBack applies the running revision again, and deletes what the new one created.
func (p *pipeline) rollBack(ctx context.Context, primary *change.Change) error {
	// What was adopted cannot be put back, and may need what the new revision created.
	if p.running == nil && slices.ContainsFunc(primary.Steps, func(s *plan.Step) bool { return s.Live != nil && s.Writes() }) {
		return errors.New("no earlier revision is on record")
	}
	if err := p.changes.refresh(ctx); err != nil {
		return err
	}
	added, _ := change.Undeclared(p.changes.app.Entries, p.running, p.changes.source.set.Hooks)
	added = slices.DeleteFunc(added, func(entry inventory.Entry) bool {
		_, older := p.before[entry.Key]
		s := primary.Step(entry.Key)
		return older || s == nil || s.Action != report.Create
	})
	_, err := p.changes.bringAbout(ctx, change.Request{Manifests: p.running, Leaving: added, Reason: "is new in the revision that failed"})
	return err
}

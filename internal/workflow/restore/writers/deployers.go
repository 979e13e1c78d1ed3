package writers

import (
	"context"
	"maps"
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/deployer"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
)

func (f Finder) accepts(workload object.Key) bool {
	return f.Report.Allows(report.GitOpsNotPaused, workload)
}

func (f Finder) pausing() *quiesce.Pausing {
	return &quiesce.Pausing{Wait: f.Timeout, Accepts: f.accepts}
}

func (f Finder) refuseUnpaused(found *quiesce.Plan) error {
	for _, finding := range found.Findings.With(report.GitOpsNotPaused) {
		if !f.accepts(finding.Key) {
			return report.Errorf("%s could be started on a half-written volume: have its GitOps tool paused, or give %s",
				finding.Key.Short(), report.Setting("allow").To(string(finding.Code)))
		}
	}
	return nil
}

// updatedTo returns what a step has made of an object that it changed in place, or nil.
func updatedTo(s *plan.Step) *object.Object {
	if s == nil || s.Action != report.Update || !s.Written || len(s.Changes) == 0 {
		return nil
	}
	return s.Desired.Object
}

// foreseeReverts names the deployers that will undo what a plan changes. It tolerates failure, since it only advises.
func (f Finder) foreseeReverts(ctx context.Context, p *plan.Plan) (findings report.Findings) {
	if !deployer.AnyServed(f.Target.Served) {
		return nil
	}
	finder, changed := quiesce.NewDeployerFinder(f.Target.Client, f.Target.Served), map[object.Key][]string{}
	for _, s := range p.Steps {
		if s.Live == nil || s.Err != nil || len(s.Changes) == 0 && s.Action != report.Delete || !s.Writes() {
			continue
		}
		found, _ := finder.Of(ctx, deployer.Subject{Object: s.Live, Copied: s.Live.Controller() != nil})
		for _, d := range found {
			if d.Heals {
				changed[d.Key] = append(changed[d.Key], s.Key.Short())
			}
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(changed), object.Key.Compare) {
		findings = append(findings, report.GitOpsMayRevert.On(key, "%s will set what the restore changes back to what its source declares: %s",
			key.Short(), report.Some(changed[key], 3)).
			Remedyf("bring its source to the state of the backup, or pause it yourself before the restore, and it stays paused"))
	}
	return findings
}

// OrderDeployers has each deployer among the desired objects written after those of its workloads that wait
// for data, and after its own children that do. Written earlier, it would start them on half-filled volumes.
func OrderDeployers(desired []plan.Desired, tasks []plan.Task) {
	waits := map[object.Key]bool{}
	for _, task := range tasks {
		for _, key := range task.Before {
			waits[key] = true
		}
	}
	var waiting []*object.Object
	var deployers []*plan.Desired
	for i, d := range desired {
		if waits[d.Object.Key] {
			waiting = append(waiting, d.Object)
		} else if deployer.Is(d.Object.Key) {
			deployers = append(deployers, &desired[i])
		}
	}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		for _, d := range deployers {
			if key := d.Object.Key; key != waiting[0].Key && deployer.Marks(key, waiting[0]) {
				d.Needs = append(slices.Clip(d.Needs), waiting[0].Key)
				if !waits[key] {
					waits[key], waiting = true, append(waiting, d.Object)
				}
			}
		}
	}
}

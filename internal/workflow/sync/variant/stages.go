package variant

import (
	"cmp"
	"maps"
	"slices"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// Stage is one step of a pipeline.
type Stage struct {
	appspec.Stage
	// Objects are those that a canary or baseline rollout makes.
	Objects declared.List
}

// Plan returns the stages that lead from the running revision, which is nil if none is on record, to the next.
// It returns none if the change goes without the pipeline.
func (m Maker) Plan(running, next declared.List) (stages []Stage, findings report.Findings, err error) {
	for _, name := range m.Workloads {
		if !slices.ContainsFunc(next, func(d *declared.Manifest) bool { return d.Key.Is(object.Deployment) && d.Key.Name == name }) {
			return nil, nil, report.Refusef(
				"the app's workloads name Deployment %q, which its manifests lack; correct the name, or give %s", name, report.Setting("quick"))
		}
	}
	if !m.Always && (running == nil || !m.needsPipeline(running, next)) {
		return nil, nil, nil
	}
	own := slices.Concat(running, next).ByKey()
	for _, spec := range m.Stages {
		s := Stage{Stage: spec}
		switch {
		case s.Action != appspec.RollOut || s.Variant == appspec.Primary:
		case s.Variant == appspec.Canary:
			s.Objects, err = m.variant(next, spec)
		case running == nil:
			findings = append(findings, report.StageEmpty.Newf("stage %s has nothing to roll out, since no revision is running", s.Name))
		default:
			s.Objects, err = m.variant(running, spec)
		}
		if err = cmp.Or(err, checkUnused(own, spec, s.Objects...)); err != nil {
			return nil, nil, report.Refuse(err)
		}
		stages = append(stages, s)
	}
	return stages, findings, nil
}

// needsPipeline reports whether pods or configuration differ between two
// revisions. Other changes, such as scaling, gain nothing from a canary.
func (m Maker) needsPipeline(running, next declared.List) bool {
	essence := func(manifests declared.List) map[object.Key]string {
		parts := map[object.Key]string{}
		for _, d := range manifests {
			if m.isWorkload(d.Key) {
				parts[d.Key] = declared.Canonical(d.Object, "spec.template")
			} else if declared.IsConfig(d.Key) {
				parts[d.Key] = declared.Canonical(d.Object, declared.DataFields...)
			}
		}
		return parts
	}
	return !maps.Equal(essence(running), essence(next))
}

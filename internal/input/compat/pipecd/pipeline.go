package pipecd

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/report"
)

const defaultTimeout = 6 * time.Hour

var errSkipAdvice = report.Errorf("remove it, or give %s to sync without the pipeline", report.Setting("quick"))

// stageKind is one supported stage: what it does, and how its "with" is read.
type stageKind struct {
	action  appspec.Action
	variant appspec.Variant
	read    func(with manifest.Document, s *appspec.Stage, r *appspec.Rollout) error
}

var stageKinds = map[string]stageKind{
	"K8S_CANARY_ROLLOUT":   {appspec.RollOut, appspec.Canary, readVariant},
	"K8S_BASELINE_ROLLOUT": {appspec.RollOut, appspec.Baseline, readVariant},
	"K8S_PRIMARY_ROLLOUT":  {appspec.RollOut, appspec.Primary, readPrimary},
	"K8S_CANARY_CLEAN":     {appspec.Clean, appspec.Canary, readNothing},
	"K8S_BASELINE_CLEAN":   {appspec.Clean, appspec.Baseline, readNothing},
	"WAIT":                 {appspec.Wait, "", readWait},
}

func (f *file) rollout(doc manifest.Document) (*appspec.Rollout, error) {
	spec := &f.Spec
	off := func(setting *bool) bool { return setting != nil && !*setting }
	r := &appspec.Rollout{
		Always:     spec.Planner.AlwaysUsePipeline,
		KeepFailed: off(spec.Planner.AutoRollback) || off(spec.Input.AutoRollback),
		Timeout:    cmp.Or(time.Duration(spec.Timeout), defaultTimeout),
		Service:    spec.Service.Name,
		Label:      cmp.Or(spec.VariantLabel.Key, group+"/variant"),
		LabelValues: map[appspec.Variant]string{
			appspec.Primary:  cmp.Or(spec.VariantLabel.PrimaryValue, string(appspec.Primary)),
			appspec.Canary:   cmp.Or(spec.VariantLabel.CanaryValue, string(appspec.Canary)),
			appspec.Baseline: cmp.Or(spec.VariantLabel.BaselineValue, string(appspec.Baseline)),
		},
		LabelPrimary: spec.QuickSync.AddVariantLabelToSelector,
	}
	for i, workload := range spec.Workloads {
		if cmp.Or(workload.Kind, "Deployment") != "Deployment" && len(spec.Pipeline.Stages) > 0 {
			unsupported(r, doc.Field(fmt.Sprint("workloads.", i)).Errorf("only a Deployment can have variants, not a %s; %w", workload.Kind, errSkipAdvice))
		}
		r.Workloads = append(r.Workloads, workload.Name)
	}
	if slices.Contains(r.Workloads, "") {
		r.Workloads = nil
	}
	for i, written := range spec.Pipeline.Stages {
		at := doc.Field(fmt.Sprint("pipeline.stages.", i))
		known, ok := stageKinds[written.Name]
		if !ok {
			if hint := report.DidYouMean(written.Name, slices.Collect(maps.Keys(stageKinds))); hint != "" {
				unsupported(r, at.Errorf("stage %s is not supported%s", written.Name, hint))
			} else {
				unsupported(r, at.Errorf("stage %s is not supported; %w", written.Name, errSkipAdvice))
			}
			continue
		}
		s := appspec.Stage{Name: written.Name, Action: known.action, Variant: known.variant, Timeout: time.Duration(written.Timeout)}
		if err := known.read(at.Field("with"), &s, r); err != nil {
			return nil, err
		}
		r.Stages = append(r.Stages, s)
	}
	return r, nil
}

func unsupported(r *appspec.Rollout, err error) { r.Unsupported = errors.Join(r.Unsupported, err) }

func readVariant(with manifest.Document, s *appspec.Stage, r *appspec.Rollout) error {
	var options struct {
		Replicas      replicas        `json:"replicas"`
		Suffix        string          `json:"suffix"`
		CreateService bool            `json:"createService"`
		Patches       json.RawMessage `json:"patches"`
	}
	err := with.Decode(&options)
	if patches := with.Field("patches"); isSet(patches) {
		unsupported(r, report.Errorf("%w; remove them, or give %s to sync without the pipeline",
			patches.Errorf("the patches of %s are not supported", s.Name), report.Setting("quick")))
	}
	s.Replicas, s.CreateService = appspec.Replicas(options.Replicas), options.CreateService
	s.Suffix = cmp.Or(options.Suffix, r.LabelValues[s.Variant])
	return err
}

func readPrimary(with manifest.Document, s *appspec.Stage, r *appspec.Rollout) error {
	var options struct {
		Suffix                    string `json:"suffix"`
		CreateService             bool   `json:"createService"`
		AddVariantLabelToSelector bool   `json:"addVariantLabelToSelector"`
		Prune                     bool   `json:"prune"`
	}
	err := with.Decode(&options)
	s.Suffix, s.CreateService = cmp.Or(options.Suffix, r.LabelValues[s.Variant]), options.CreateService
	// A selector cannot change, so it is the same with and without the pipeline.
	r.LabelPrimary = r.LabelPrimary || options.AddVariantLabelToSelector
	r.Prune = r.Prune || options.Prune
	return err
}

func readWait(with manifest.Document, s *appspec.Stage, r *appspec.Rollout) error {
	var options struct {
		Duration duration        `json:"duration"`
		SkipOn   json.RawMessage `json:"skipOn"`
	}
	err := with.Decode(&options)
	if skipOn := with.Field("skipOn"); isSet(skipOn) {
		unsupported(r, skipOn.Errorf("skipOn is not supported, since davit sees no commits; %w", errSkipAdvice))
	}
	s.Duration = cmp.Or(time.Duration(options.Duration), time.Minute)
	return err
}

func readNothing(with manifest.Document, _ *appspec.Stage, _ *appspec.Rollout) error {
	return with.Decode(&struct{}{})
}

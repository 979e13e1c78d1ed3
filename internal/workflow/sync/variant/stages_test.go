package variant

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/declared/declaredtest"
)

func revision(t *testing.T, image, color string, replicas int, more ...string) declared.List {
	return declaredtest.Set(t, append(more,
		fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d,
			template: {spec: {containers: [{name: c, image: %s, envFrom: [{configMapRef: {name: settings}}]}]}}}}`, replicas, image),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {color: "+color+"}}")...).Manifests
}

func maker(rollout appspec.Rollout) Maker {
	rollout.Label, rollout.Stages = "variant", []appspec.Stage{
		{Variant: appspec.Canary, Suffix: "canary", Replicas: appspec.Replicas{Number: 30, Percent: true}},
		{Variant: appspec.Baseline, Suffix: "baseline"},
		{Variant: appspec.Primary},
	}
	return Maker{&rollout, relation.Builtin()}
}

func TestPlan(t *testing.T) {
	const all = "[settings-canary web-canary web-baseline ]"
	running := revision(t, "v1", "red", 4)
	for name, c := range map[string]struct {
		rollout       appspec.Rollout
		running, next declared.List
		want          string
		empty         int
	}{
		"a new image":       {running: running, next: revision(t, "v2", "red", 4), want: all},
		"new settings":      {running: running, next: revision(t, "v1", "blue", 4), want: all},
		"scaling":           {running: running, next: revision(t, "v1", "red", 5), want: "[]"},
		"a first sync":      {next: running, want: "[]"},
		"always":            {rollout: appspec.Rollout{Always: true}, next: running, want: "[settings-canary web-canary  ]", empty: 1},
		"a missing name":    {rollout: appspec.Rollout{Workloads: []string{"wbe"}}, next: running, want: "refused"},
		"a copy's name met": {running: running, next: revision(t, "v2", "red", 4, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings-canary}}"), want: "refused"},
	} {
		stages, findings, err := maker(c.rollout).Plan(c.running, c.next)
		var made []string
		for _, s := range stages {
			made = append(made, declaredtest.Names(s.Objects))
		}
		got := fmt.Sprint(made)
		if report.IsRefusal(err) {
			got = "refused"
		}
		if got != c.want || len(findings.With(report.StageEmpty)) != c.empty {
			t.Errorf("%s: got %s, %v, %v", name, got, findings, err)
		}
	}
}

func TestACanaryHasTheNewConfigurationAndABaselineTheRunningOne(t *testing.T) {
	stages, _, err := maker(appspec.Rollout{}).Plan(revision(t, "v1", "red", 4), revision(t, "v2", "red", 4))
	if err != nil {
		t.Fatal(err)
	}
	const essence = "[spec.replicas,spec.template.spec.containers.0.image,spec.template.spec.containers.0.envFrom.0.configMapRef.name]"
	for want, m := range map[string]*declared.Manifest{`[2,"v2","settings-canary"]`: stages[0].Objects[1], `[1,"v1","settings"]`: stages[1].Objects[0]} {
		if got := m.Get(essence).Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

package pipecd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
)

// load reads a definition whose spec begins on line 4.
func load(t *testing.T, spec string) (appspec.Spec, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("app.pipecd.YAML", []byte("apiVersion: pipecd.dev/v1beta1\nkind: KubernetesApp\nspec:"+spec), 0o600); err != nil {
		t.Fatal(err)
	}
	path, err := Find(".")
	if err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestDefinitionBecomesASpec(t *testing.T) {
	got, err := load(t, `
  name: shop
  labels: {team: web}
  input:
    namespace: prod
    autoCreateNamespace: true
    helmVersion: 3.8
    helmChart: {path: ../chart}
    helmOptions: {valueFiles: [prod.yaml], setValues: {tag: v2}}
  quickSync: {prune: true}
  planner: {autoRollback: false}
  driftDetection:
    ignoreFields:
    - apps/v1:Deployment:prod:web#spec.replicas
    - v1:Service:prod:web#spec.ports.0
    - rbac.authorization.k8s.io:ClusterRole::system:web#rules
  pipeline:
    stages:
    - {name: K8S_CANARY_ROLLOUT, timeout: 1m, with: {replicas: 10%, createService: true}}
    - {name: WAIT, with: {duration: 5s}}
    - {name: K8S_PRIMARY_ROLLOUT, with: {prune: true}}
    - name: K8S_CANARY_CLEAN
`)
	if err != nil {
		t.Fatal(err)
	}
	want := appspec.Spec{
		Name: "shop", Namespace: "prod", CreateNamespace: true, Prune: true,
		Source: appspec.Source{Path: ".", Helm: appspec.Helm{
			Chart: filepath.FromSlash("../chart"), Values: appspec.Values{Files: []string{"prod.yaml"}, Set: []string{"tag=v2"}},
		}},
		Ignore: []appspec.IgnoredField{
			{Kind: object.Deployment, Namespace: "prod", Name: "web", Path: "spec.replicas"},
			{Kind: object.Service, Namespace: "prod", Name: "web", Path: "spec.ports.0"},
			{Kind: object.ClusterRole, Name: "system:web", Path: "rules"},
		},
		Rollout: &appspec.Rollout{
			Prune: true, KeepFailed: true, Timeout: 6 * time.Hour, Label: "pipecd.dev/variant",
			LabelValues: map[appspec.Variant]string{appspec.Primary: "primary", appspec.Canary: "canary", appspec.Baseline: "baseline"},
			Stages: []appspec.Stage{
				{
					Name: "K8S_CANARY_ROLLOUT", Variant: appspec.Canary, Timeout: time.Minute,
					Suffix: "canary", Replicas: appspec.Replicas{Number: 10, Percent: true}, CreateService: true,
				},
				{Name: "WAIT", Action: appspec.Wait, Duration: 5 * time.Second},
				{Name: "K8S_PRIMARY_ROLLOUT", Variant: appspec.Primary, Suffix: "primary"},
				{Name: "K8S_CANARY_CLEAN", Action: appspec.Clean, Variant: appspec.Canary},
			},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if n := got.Rollout.Stages[0].Replicas.Of(11); n != 2 {
		t.Errorf("10%% of 11 is %d, want it rounded up to 2", n)
	}
}

func TestMistakesAndMissingFeaturesAreNamedWithTheirLine(t *testing.T) {
	const stage = "\n  pipeline:\n    stages:\n    - "
	for _, c := range []struct {
		spec, want   string
		onlyPipeline bool
	}{
		{spec: "\n  quickSync:\n    prun: true", want: `:5: unknown field "spec.quickSync.prun"; did you mean "prune"?`},
		{spec: "\n  encryption: {decryptionTargets: [a]}", want: ":4: spec.encryption is not supported"},
		{spec: "\n  input:\n    helmChart: {repository: r}", want: ":5: spec.input.helmChart.repository is not supported"},
		{spec: "\n  input:\n    kustomizeOptions: {enable-helm: ''}", want: `"enable-helm" is not supported`},
		{spec: "\n  driftDetection:\n    ignoreFields:\n    - web#spec", want: ":6: cannot read the ignored field"},
		{spec: stage + "{name: WAIT, with: {duration: 10}}", want: ":6: duration: write a duration with its unit"},
		{spec: stage + "{name: K8S_CANARY_ROLLOUT, with: {replica: 1}}", want: `did you mean "replicas"?`},
		{spec: stage + "name: ANALYSIS", want: ":6: stage ANALYSIS is not supported", onlyPipeline: true},
		{spec: stage + "name: K8S_CANARY_ROLOUT", want: `did you mean "K8S_CANARY_ROLLOUT"?`, onlyPipeline: true},
		{spec: stage + "{name: K8S_CANARY_ROLLOUT, with: {patches: [{}]}}", want: "the patches of K8S_CANARY_ROLLOUT", onlyPipeline: true},
	} {
		spec, err := load(t, c.spec)
		if c.onlyPipeline {
			if err != nil {
				t.Fatalf("%s: a quick sync must stay possible, got %v", c.spec, err)
			}
			err = spec.Rollout.Unsupported
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.spec, err, c.want)
		}
	}
}

func TestAnnotationsBecomeDirectives(t *testing.T) {
	for annotations, want := range map[string]appspec.Directives{
		`"pipecd.dev/order":"-2","pipecd.dev/sync-by-replace":"enabled"`:                      {Order: -2, Method: appspec.Overwrite},
		`"pipecd.dev/sync-by-replace":"enabled","pipecd.dev/force-sync-by-replace":"enabled"`: {Method: appspec.Recreate},
		`"pipecd.dev/order":"first","pipecd.dev/ignore-drift-detection":"true"`:               {IgnoreDrift: true},
	} {
		o, err := object.Parse([]byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","annotations":{` + annotations + `}}}`))
		if err != nil {
			t.Fatal(err)
		}
		if got, findings := Directives(o); got != want || (len(findings) > 0) != strings.Contains(annotations, "first") {
			t.Errorf("%s: got %+v, %q", annotations, got, findings)
		}
	}
}

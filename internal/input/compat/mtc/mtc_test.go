package mtc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/test/lab/need"
)

func read(t *testing.T, text string) (*Migration, error) {
	t.Helper()
	text = strings.ReplaceAll(text, "@", "apiVersion: "+Group+"/v1alpha1\nkind: ")
	documents, err := manifest.Parse("in.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Read(documents)
}

func TestReadsAllThreeKinds(t *testing.T) {
	got, err := read(t, `@MigrationController
spec:
  rsync_opt_bwlimit: 1000000
  rsync_opt_delete: "false"
  rsync_endpoint_type: NodePort
  migration_rsync_privileged: true
  stunnel_pod_cpu_limits: 0.5
  rsync_opt_extra: -z
---
@MigPlan
metadata: {name: p}
spec:
  namespaces: [a, "b:c"]
  includedResources: [{group: apps, kind: Deployment}, {kind: Secret}]
  labelSelector: {matchLabels: {app: x}}
  hooks: []
  persistentVolumes:
  - pvc: {namespace: a, name: "data:new"}
    proposedCapacity: 2Gi
    selection: {action: copy, storageClass: fast, accessMode: ReadWriteMany}
  - {pvc: {namespace: b, name: cache}, selection: {action: skip}}
---
@MigMigration
spec: {migPlanRef: {name: p}, stage: false, quiescePods: false, runAsUser: 10010001, runAsGroup: 3}
`)
	if err != nil {
		t.Fatal(err)
	}
	want := &Migration{
		Settings: [2]map[string]string{
			{
				"rsync-opt-bwlimit": "1000000", "rsync-opt-delete": "false", "endpoint-type": "NodePort",
				"run-as-root": "true", "stunnel-pod-cpu-limits": "0.5",
			},
			{"run-as-user": "10010001", "run-as-group": "3"},
		},
		Namespaces: []string{"a", "b"}, NamespaceMappings: map[string]string{"b": "c"},
		IncludeResources: []string{"Deployment.apps", "Secret"}, Selector: "app=x",
		Volumes: []Volume{
			{Claim: object.ClaimKey("a", "data"), StorageClass: "fast", AccessMode: "ReadWriteMany", Capacity: "2Gi"},
			{Claim: object.ClaimKey("b", "cache"), Skip: true},
		},
		Action: Cutover,
		Unused: []string{
			`in.yaml:9: spec.rsync_opt_extra (did you mean "rsync_opt_extras"?)`,
			"in.yaml:18: spec.hooks",
			"in.yaml:20: spec.persistentVolumes.0.pvc.name (the claim keeps its name)",
			"in.yaml:27: spec.quiescePods (a cutover always stops the app, and a stage never does)",
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMistakesAreRefused(t *testing.T) {
	const plan = "@MigPlan\nmetadata: {name: p}\nspec: {namespaces: [a]}\n---\n"
	for text, want := range map[string]string{
		plan + plan: "a second MigPlan",
		plan + "@MigMigration\nspec: {migPlanRef: {name: q}}": `for the plan "q"`,
		"@MigPlan\nspec: {namespace: [a]}":                    "names no namespace",
		"@MigPlan\nspec: {namespaces: [a], closed: true}":     "is closed",
		"@MigMigration\nspec: {runAsUser: root}":              "in.yaml:3",
		"@MigrationController\nrsync_opt_delete: false":       "has no spec",
		"apiVersion: v1\nkind: Pod":                           "is not a MigrationController",
	} {
		if _, err := read(t, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
}

func TestReadsFilesAsUsersHaveThem(t *testing.T) {
	for path, want := range map[string]string{
		"mtc-controller/samples/mig-plan.yaml":                  "[nginx-example] [] ",
		"mtc-controller/samples/mig-migration.yaml":             "[] [] rollback",
		"mtc-operator/from-docs/migmigration-cutover.yaml":      "[] [] cutover",
		"mtc-operator/from-docs/migmigration-generatename.yaml": "[] [] cutover",
		"mtc-operator/from-docs/migplan-direct.yaml":            "[django-app] [{:PersistentVolumeClaim:django-app:postgresql false gp2  }] ",
		"mtc-operator/non-olm/controller-4.yml":                 "[] [] ",
	} {
		documents, err := manifest.ReadFile(need.Sample(t, path))
		if err != nil {
			t.Fatal(err)
		}
		if m, err := Read(documents); err != nil {
			t.Errorf("%s: %v", path, err)
		} else if got := fmt.Sprint(m.Namespaces, m.Volumes, " ", m.Action); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

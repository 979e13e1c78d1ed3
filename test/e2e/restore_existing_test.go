package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func (p *trip) undo(r *result) {
	p.t.Helper()
	p.ok("restore", "create", "--from-backup", r.Report.UndoBackup, "--context", p.to.Context, "--existing-resource-policy=replace")
}

func TestExistingObjectsFollowThePolicyAndCanBeBroughtBack(t *testing.T) {
	p := objectTrip(t)
	frozen := func(data string) string {
		return configMap("frozen", data) + "\nimmutable: true"
	}
	p.source(configMap("settings", "color: red"), frozen("color: red"), webDeployment, webService)
	p.backUp()
	p.target(configMap("settings", "color: blue, extra: x"), frozen("color: blue"), webDeployment, webService)
	uid := p.get("configmap/settings").Get("metadata.uid").Str

	p.restore().wantCode(3).wantFinding(report.ObjectDiffers, report.Gap)
	p.wantNoWrites("--allow=object-differs").wantQuiet()
	left := p.wantNoWrites("--existing-resource-policy=none").wantQuiet().wantStep("Deployment web", report.Unchanged, "").wantStep("Service web", report.Unchanged, "").
		wantStep("ConfigMap settings", report.Skip, "differs in data.color, data.extra")
	if len(left.Report.Findings.With(report.ObjectDiffers)) != 2 {
		t.Errorf("want a note for each real difference from %v", left)
	}

	updated := p.restore("--existing-resource-policy=update").wantCode(3).wantFinding(report.ObjectFailed, report.Gap)
	p.want("configmap/settings", "data", `{"color":"red"}`, "metadata.uid", uid)
	replaced := p.restore("--existing-resource-policy=replace").wantCode(0).wantStep("ConfigMap frozen", report.Replace, "data.color")
	p.want("configmap/frozen", "data.color", "red")

	p.undo(replaced)
	p.undo(updated)
	p.want("configmap/frozen", "data.color", "blue")
	p.want("configmap/settings", "data", `{"color":"blue","extra":"x"}`)

	invalid := p.file(`{target: {kind: ConfigMap, name: frozen}, patch: {data: {"not a key": x}}}`)
	p.restore("--existing-resource-policy=replace", "--no-undo", "--patch", invalid).wantCode(3).wantFinding(report.ObjectFailed, report.Gap)
	p.want("configmap/frozen", "data.color", "blue")
}

func TestRestoreDestroysNothingIfTheUndoBackupFails(t *testing.T) {
	p := objectTrip(t)
	p.source(configMap("settings", "color: red"))
	p.backUp()
	p.target(configMap("settings", "color: blue"))
	snapshots := filepath.Join(p.Repo, "snapshots")
	// The preflight's questions come after the backup was read, and before the undo backup.
	flags := apiProxy(t, p.to, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "accessreviews") && os.Rename(snapshots, snapshots+".away") == nil {
			_ = os.WriteFile(snapshots, nil, 0o600)
		}
		next.ServeHTTP(w, r)
	})
	p.restore(append(flags, "--existing-resource-policy=update")...).wantCode(1).wantText("undo backup", "--no-undo")
	p.want("configmap/settings", "data.color", "blue")
}

func TestRestorePrunesOnlyWhatTheSelectionMatches(t *testing.T) {
	p := objectTrip(t)
	p.shared("pv/NS")
	p.source(configMap("settings", ""), webDeployment)
	p.backUp("--exclude-resources=secrets")
	p.target(configMap("stray", "k: v"), configMap(`kept, annotations: {davit.dev/prune: "false"}`, ""),
		configMap("record, labels: {davit.dev/inventory: shop}", ""), `{apiVersion: v1, kind: Secret, metadata: {name: unselected}}`,
		strings.ReplaceAll(webDeployment, "web", "old"), hostVolume("Delete"), claimOfClass("data", "", "volumeName: NS"))
	p.kubectl(p.to, "wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data")
	p.kubectl(p.to, "wait --for=create --timeout=3m pod -l app=old")

	pruned := p.restore("--prune").wantCode(0).wantFinding(report.ObjectHeld, report.Warning).wantFinding(report.ObjectHeld, report.Note).
		wantStep("ConfigMap stray", report.Delete, "").
		wantStep("Deployment old", report.Delete, "").
		wantStep("ConfigMap kept", report.Hold, "davit.dev/prune").
		wantStep("ConfigMap record", report.Hold, "protected").
		wantStep("PersistentVolumeClaim data", report.Hold, "--prune-volumes")
	for _, item := range pruned.Report.Items {
		if item.Action == report.Delete && item.Key.Name != "stray" && item.Key.Name != "old" {
			t.Errorf("pruned %v", item)
		}
	}
	p.want("secret/unselected", "metadata.name", "unselected")
	p.want("configmap/stray", "metadata.name", "")
	p.undo(pruned)
	p.want("configmap/stray", "data.k", "v")

	var many []string
	for i := range 12 {
		many = append(many, configMap(fmt.Sprint("many-", i), ""))
	}
	p.target(many...)
	p.restore("--prune").wantCode(2).wantText("this deletes 14 of the", "--yes")
	p.restore("--prune", "--include-names=many-1*").wantCode(2).wantText("--allow-empty")
	p.restore("--prune", "--include-names=many-1*,settings").wantCode(0).wantStep("ConfigMap many-10", report.Delete, "")
	p.want("configmap/many-2", "metadata.name", "many-2")
	if r := p.restore("--prune", "--yes", "--no-undo").wantCode(0); r.Report.UndoBackup != "" {
		t.Errorf("--no-undo took a backup: %v", r)
	}
	p.want("configmap/many-2", "metadata.name", "")
}

func TestRestoreNeverPrunesAKindThatTheBackupCouldNotList(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	p.source(configMap("settings", ""), `{apiVersion: v1, kind: Secret, metadata: {name: login}}`)
	flags := apiProxy(t, c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/secrets") {
			http.Error(w, "hidden", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	p.run(append(flags, "backup", "create", "b", "-n", p.ns)...).wantCode(3)
	p.wantNoWrites("--prune", "--allow="+string(report.ObjectsForbidden)).wantFinding(report.ObjectsForbidden, report.Note)
}

func TestUpdateKeepsStoppedWorkloadsAndBoundClaimsSafe(t *testing.T) {
	p := objectTrip(t)
	p.shared("pv/NS")
	scaled := func(manifest string, replicas int) string {
		return regexp.MustCompile(`replicas: \d`).ReplaceAllString(manifest, fmt.Sprint("replicas: ", replicas))
	}
	shedding := strings.Replace(dbStatefulSet, "whenDeleted", "whenScaled", 1)
	idle := strings.ReplaceAll(webDeployment, "web", "idle")
	p.source(webDeployment, scaled(idle, 0), shedding, claimOfClass("data-db-0", "NS-other", ""))
	p.backUp("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: all}, spec: {
  resourceSelectors: [{apiVersion: apps/v1, kinds: [Deployment, StatefulSet]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: NS, name: web},
    {apiVersion: apps/v1, resource: deployments, namespace: NS, name: idle}]}}`))
	p.target(strings.Replace(webDeployment, "{name: web}", "{name: web, annotations: {added: later}}", 1), idle,
		strings.Replace(hostVolume("Delete"), "name: data", "name: data-db-0", 1), claimOfClass("data-db-0", "", "volumeName: NS"), scaled(shedding, 1))
	p.kubectl(p.to, "wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data-db-0")

	p.restore("--existing-resource-policy=update").wantCode(3).wantFinding(report.ObjectDiffers, report.Gap).
		wantStep("StatefulSet db", report.Hold, "--prune-volumes").
		wantStep("PersistentVolumeClaim data-db-0", report.Skip, "no data to fill one")
	p.want("deployment/web", "spec.replicas", "1", "metadata.annotations.added", "")
	p.want("deployment/idle", "spec.replicas", "0", `metadata.annotations.davit\.dev/stopped`, "")
}

func TestABoundClaimThatCannotGrowIsNotReplacedByAnEmptyOne(t *testing.T) {
	p := objectTrip(t)
	p.shared("pv/NS")
	claim := claimOfClass("data", "", "volumeName: NS")
	p.source(claim)
	p.backUp("--snapshot-volumes=false")
	p.target(hostVolume("Retain"), claim)
	p.kubectl(p.to, "wait --for=jsonpath={.status.phase}=Bound --timeout=3m pvc/data")
	uid := p.get("pvc/data").Get("metadata.uid").Str

	larger := p.file(`{target: {kind: PersistentVolumeClaim}, patch: {spec: {resources: {requests: {storage: 5Gi}}}}}`)
	p.restore("--existing-resource-policy=replace", "--no-undo", "--patch", larger).wantCode(3)
	p.want("pvc/data", "metadata.uid", uid)
}

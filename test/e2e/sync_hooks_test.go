package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

// hookJob returns a Job whose pod has the label hook=name. Naming is its name or generateName field.
func hookJob(naming, annotations string) string {
	_, name, _ := strings.Cut(strings.TrimSuffix(naming, "-"), ": ")
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {%s, annotations: {%s}}
spec:
  backoffLimit: 0
  template: {metadata: {labels: {hook: %s}}, spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}`, naming, annotations, name)
}

// awaitHook returns once a hook's pod waits to run. The cluster has no node, so
// the test ends it, by the function that is returned.
func (a *syncedApp) awaitHook(p *process, name string) (end func(phase string)) {
	a.t.Helper()
	var pod string
	p.until(func() error {
		if pod = a.kubectl("get", "pods", "-l", "hook="+name, "--field-selector", "status.phase=Pending", "-o", "name"); pod == "" {
			return errors.New("the hook " + name + " has no pod")
		}
		return nil
	})
	return func(phase string) {
		a.kubectl("patch", pod, "--subresource", "status", "-p", `{"status":{"phase":"`+phase+`"}}`)
	}
}

func (a *syncedApp) asChart() *syncedApp {
	return a.write("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0")
}

func TestSyncRunsAChartsHooksAtTheirPointsAndAFailedOneStopsThePrune(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t)).asChart()
	a.write("templates/hooks.yaml",
		hookJob("name: schema", `helm.sh/hook: "pre-install,pre-upgrade"`),
		configMap(`script, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}`, ""),
		hookJob("name: smoke", "helm.sh/hook: post-upgrade, helm.sh/hook-delete-policy: hook-failed"),
		document("example.com/v1", "Unserved", "probe, annotations: {helm.sh/hook: test}", ""))
	a.write("templates/app.yaml", configMap("settings", "v: one"), configMap("old", ""))
	a.sync("--dry-run").wantQuiet().wantStep("Job schema", report.Create, "pre-install").wantStep("Job smoke", report.Skip, "not due")

	p := a.start(a.command("sync")...)
	end := a.awaitHook(p, "schema")
	a.wantLive("configmaps", "script")
	end("Succeeded")
	if r := p.wait().wantQuiet(); r.Report.UndoBackup != "" {
		t.Error("the deletion of a hook took a backup")
	}
	a.wantLive("configmaps,jobs", "old", "settings", "schema")
	first := a.uid("job/schema")
	a.sync("--prune").wantQuiet().wantStep("Job schema", report.Skip, "not due")

	p = a.write("templates/app.yaml", configMap("settings", "v: two")).start(a.command("sync", "--prune")...)
	end = a.awaitHook(p, "schema")
	a.wantField("configmap/settings", ".data.v", "one")
	end("Succeeded")
	a.awaitHook(p, "smoke")("Failed")
	p.wait().wantCode(1).wantFinding(report.SyncHookFailed, report.Gap).wantStep("ConfigMap old", report.Hold, "")
	a.wantLive("configmaps,jobs", "old", "settings", "schema")
	if a.uid("job/schema") == first {
		t.Error("the upgrade did not make its hook anew")
	}

	// The manifests are in place, and the hook is still owed.
	p = a.start(a.command("sync")...)
	a.awaitHook(p, "smoke")("Succeeded")
	p.wait().wantCode(0).wantStep("Job schema", report.Skip, "not due")
	a.ok(a.where("app", "list")...).wantText("Synced")
}

func TestSyncHonoursArgosHooksAndMarksUpToTheAppsDeletion(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	argo := func(name, annotation string) string {
		return configMap(name+", annotations: {argocd.argoproj.io/"+annotation+"}", "")
	}
	a.write("hooks.yaml",
		hookJob("generateName: seed-", `argocd.argoproj.io/hook: Sync, argocd.argoproj.io/sync-wave: "1", argocd.argoproj.io/hook-delete-policy: HookSucceeded`),
		hookJob("name: teardown", "argocd.argoproj.io/hook: PostDelete"), argo("farewell", "hook: PreDelete"), argo("alarm", "hook: SyncFail"))
	a.write("app.yaml", argo("late", `sync-wave: "2"`), argo("lasting", "sync-options: Delete=false"))
	a.write("leaving.yaml", argo("kept", "sync-options: Prune=false"), argo("asked", "sync-options: Prune=confirm"),
		configMap("flux, labels: {kustomize.toolkit.fluxcd.io/prune: disabled}", ""), configMap("turned", ""))
	p := a.start(a.command("sync")...)
	end := a.awaitHook(p, "seed")
	a.wantLive("configmaps", "asked", "flux", "kept", "lasting", "turned")
	end("Succeeded")
	p.wait().wantQuiet()
	a.wantLive("jobs")

	a.write("leaving.yaml", argo("turned", "hook: Skip")).sync("--prune").wantCode(2).wantText("Prune=confirm")
	p = a.start(a.command("sync", "--prune", "--yes")...)
	a.awaitHook(p, "seed")("Failed")
	p.wait().wantCode(1).wantFinding(report.SyncHookFailed, report.Gap)
	a.wantLive("configmaps", "alarm", "asked", "flux", "kept", "lasting", "late", "turned")
	p = a.start(a.command("sync", "--prune", "--yes")...)
	a.awaitHook(p, "seed")("Succeeded")
	p.wait().wantQuiet().wantStep("ConfigMap kept", report.Hold, "Prune=false").wantStep("ConfigMap flux", report.Hold, "disabled")
	a.wantLive("configmaps", "alarm", "flux", "kept", "lasting", "late", "turned")

	a.remove("--dry-run").wantCode(0).wantStep("Job teardown", report.Create, "PostDelete")
	p = a.start(a.where("app", "delete", a.name, "--yes", "-o", "json")...)
	end = a.awaitHook(p, "teardown")
	a.wantLive("configmaps", "farewell", "flux", "lasting")
	end("Succeeded")
	p.wait().wantCode(0).wantFinding(report.AppKept, report.Warning)
	a.remove("--dry-run").wantCode(0).wantStep("ConfigMap lasting", report.Hold, "Delete=false")
}

func TestWhatAHookHasLeftForGoodIsNotDeletedWithoutAnUndo(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	hook := func(name, points string) string {
		return configMap(name+`, annotations: {helm.sh/hook: "`+points+`"}`, "")
	}
	a.write("app.yaml", configMap("settings", "v: one"), hook("maker", "pre-install,pre-upgrade")).write("once.yaml", hook("once", "pre-install")).sync().wantQuiet()
	a.write("once.yaml").undo(a.sync("--prune").wantQuiet().wantStep("ConfigMap once", report.Delete, ""))
	a.wantLive("configmaps", "maker", "once", "settings")

	a.cluster.Apply(t, a.namespace, document("v1", "Secret",
		"made, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: maker, uid: "+a.uid("configmap/maker")+"}]", "stringData: {pin: generated}"))
	remade := a.write("app.yaml", configMap("settings", "v: two"), hook("maker", "pre-install,pre-upgrade")).sync().wantCode(0)
	a.ok("backup", "describe", remade.Report.UndoBackup, "-o", "json").wantText(":Secret:" + a.namespace + ":made")
}

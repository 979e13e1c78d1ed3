package e2e

import (
	"regexp"
	"strings"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/test/lab/labtest"
)

func TestPruneWaitsForTheRolloutAndSparesWhatAPodUses(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	using := func(name string, replicas int) *syncedApp {
		return a.write("app.yaml", strings.ReplaceAll(syncDeployment("web", "web:1", replicas), "settings", name), configMap(name, ""))
	}
	using("one", 1).write("old.yaml", configMap("old", "")).sync().wantQuiet()
	a.kubectl("wait", "--for=jsonpath={.status.replicas}=1", "deployment/web", "--timeout", labtest.Patience.String())

	// No pod becomes ready in this cluster, so the old one stays.
	using("two", 1).write("old.yaml").sync("--prune", "--wait", "--dry-run").wantQuiet().wantStep("ConfigMap one", report.Delete, "")
	a.sync("--prune", "--wait", "--timeout", "1s").wantCode(3).wantFinding(report.NotReady, report.Gap)
	a.wantLive("configmaps", "old", "one", "two")
	a.sync("--prune", "--dry-run").wantStep("ConfigMap old", report.Hold, "not ready")
	a.sync("--prune").wantCode(0).wantFinding(report.RolloutUnfinished, report.Warning).wantFinding(report.NotPruned, report.Warning)
	a.wantLive("configmaps", "old", "one", "two")
	a.ok(a.where("app", "list")...).wantText("Failed")
	a.write("other.yaml", syncDeployment("other", "other:1", 0)).sync().wantCode(0).wantFinding(report.RolloutUnfinished, report.Warning)

	using("two", 0).sync("--prune", "--wait").wantQuiet()
	a.wantLive("configmaps", "two")
	a.ok(a.where("app", "list")...).wantText("Synced")
}

func TestPruneSparesTheOwnerOfWhatAPodUses(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.write("app.yaml", syncDeployment("web", "web:1", 1)).write("maker.yaml", configMap("maker", "")).sync().wantQuiet()
	a.cluster.Apply(t, a.namespace, configMap("settings, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: maker, uid: "+a.uid("configmap/maker")+"}]", ""))
	a.kubectl("wait", "--for=jsonpath={.status.replicas}=1", "deployment/web", "--timeout", labtest.Patience.String())
	a.write("maker.yaml").sync("--prune").wantCode(0).wantStep("ConfigMap maker", report.Hold, "settings")
	a.remove().wantQuiet().wantStep("ConfigMap maker", report.Delete, "")
}

// stopWeb stops the Deployment web as another run would.
func (a *syncedApp) stopWeb(holder string) *quiesce.Plan {
	a.t.Helper()
	client, err := cluster.New(a.cluster.Config, cluster.Options{})
	var catalog *object.Catalog
	if err == nil {
		catalog, err = client.Discover(a.t.Context())
	}
	var stopped *quiesce.Plan
	if err == nil {
		web := object.NewKey(object.Deployment, true, "web", a.namespace)
		stopped, err = quiesce.Find(a.t.Context(), client, catalog, quiesce.Request{Holder: holder, Workloads: []object.Key{web}})
	}
	if err == nil {
		err = stopped.Stop(a.t.Context())
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return stopped
}

func TestDeletingAnAppThatAMigrationHasStoppedRunsNoHook(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.write("app.yaml", syncDeployment("web", "web:1", 1), configMap("kept, annotations: {helm.sh/resource-policy: keep}", ""),
		configMap(`teardown, annotations: {helm.sh/hook: "pre-delete,post-delete"}`, "")).sync().wantQuiet()
	a.stopWeb("migration/shop")
	a.remove().wantCode(0).wantFinding(report.DeleteHooksSkipped, report.Warning)
	// The app is still on record, and no stopped workload is left to tell of the migration.
	a.remove().wantCode(0)
	a.wantLive("configmaps,deployments", "kept")
}

func TestSyncKeepsACountThatLeftTheManifestAndStartsNothingThatWasStopped(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	uncounted := func(image string) string {
		return strings.Replace(syncDeployment("web", image, 3), "  replicas: 3\n", "", 1)
	}
	a.write("app.yaml", syncDeployment("web", "web:1", 3)).sync().wantQuiet()
	a.write("app.yaml", uncounted("web:2")).sync().wantQuiet()
	a.wantField("deployment/web", ".spec.replicas", "3")
	a.kubectl("scale", "deployment/web", "--replicas=2")
	a.write("app.yaml", uncounted("web:3")).sync().wantQuiet()
	a.wantField("deployment/web", ".spec.replicas", "2")

	// What a killed run of the app itself has stopped is started again.
	a.stopWeb("sync/shop")
	a.diff().wantCode(4).wantText("started again")
	a.sync().wantQuiet()
	a.wantField("deployment/web", ".spec.replicas", "2")

	migration := a.stopWeb("migration/shop")
	a.write("app.yaml", syncDeployment("web", "web:4", 1), configMap("settings", "")).sync().wantCode(3).wantFinding(report.WorkloadLeftStopped, report.Gap)
	a.wantField("deployment/web", ".spec.replicas", "0")

	// Under a new name, the workload is neither pruned nor started.
	a.write("app.yaml", syncDeployment("renamed", "web:4", 1), syncClaim("data", "none"))
	for _, flags := range [][]string{{"--prune", "--dry-run"}, {"--prune"}, {"--prune", "--wait"}, nil} {
		r := a.sync(flags...).wantFinding(report.WorkloadLeftStopped, report.Gap).wantStep("Deployment renamed", report.Hold, "stopped")
		if flags != nil {
			r.wantStep("Deployment web", report.Hold, "").wantStep("ConfigMap settings", report.Hold, "")
		}
		a.wantLive("deployments,persistentvolumeclaims", "web")
	}
	a.write("app.yaml", syncDeployment("web", "web:4", 1), configMap("settings", ""))
	a.write("hook.yaml", configMap("hook, annotations: {helm.sh/hook: pre-upgrade}", ""), configMap("more", "")).sync().wantCode(2)
	a.wantLive("configmaps", "settings")
	if err := migration.Resume(t.Context()); err != nil {
		t.Fatal(err)
	}
	a.sync().wantQuiet()
	a.wantField("deployment/web", ".spec.replicas", "1")
}

func TestSyncWaitsForAPlainJobAndNamesEveryUndoBackup(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	login := func(pin string) string { return document("v1", "Secret", "login", "stringData: {pin: "+pin+"}") }
	a.write("app.yaml", login("first"), configMap("old", ""), configMap("kept, annotations: {helm.sh/resource-policy: Keep}", "")).sync().wantQuiet()

	p := a.write("app.yaml", login("first"), hookJob("name: failing", "")).start(a.command("sync", "--prune", "--wait")...)
	a.awaitHook(p, "failing")("Failed")
	p.wait().wantCode(3).wantFinding(report.NotReady, report.Gap)
	a.wantLive("configmaps", "kept", "old")

	p = a.write("app.yaml", login("second"), hookJob("name: mended", "")).start(a.command("sync", "--prune", "--wait", "-o", "text")...)
	end := a.awaitHook(p, "mended")
	a.ok(a.where("app", "status", a.name)...).wantText("InProgress")
	end("Succeeded")
	r := p.wait().wantCode(0).wantText("helm.sh/resource-policy")
	a.wantLive("configmaps", "kept")
	for _, command := range regexp.MustCompile(`davit (restore create .*)`).FindAllStringSubmatch(r.Stderr, -1) {
		if strings.Contains(a.ok("backup", "describe", strings.Fields(command[1])[3], "-o", "json").Stdout, ":login") {
			return
		}
	}
	t.Errorf("no command brings the Secret back in %v", r)
}

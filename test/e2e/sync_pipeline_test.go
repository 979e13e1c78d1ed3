package e2e

import (
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/sync"
	"davit.dev/davit/test/lab/labtest"
)

const pipelineImage = ".spec.template.spec.containers[0].image"

// withPipeline defines a canary pipeline whose WAIT stage lasts so long.
func (a *syncedApp) withPipeline(pause string) *syncedApp {
	return a.define(`
  pipeline:
    stages:
    - {name: K8S_CANARY_ROLLOUT, with: {replicas: 30%, createService: true}}
    - name: K8S_BASELINE_ROLLOUT
    - {name: WAIT, with: {duration: ` + pause + `}}
    - {name: K8S_PRIMARY_ROLLOUT, with: {prune: true, addVariantLabelToSelector: true}}
    - name: K8S_CANARY_CLEAN
    - name: K8S_BASELINE_CLEAN`)
}

// atRevision writes the app's manifests, with the version in its image and its settings.
func (a *syncedApp) atRevision(version string, more ...string) *syncedApp {
	return a.write("app.yaml", append(more,
		syncDeployment("web", "web:"+version, 4), configMap("settings", "version: v"+version),
		document("v1", "Service", "front", "spec: {selector: {app: web}, ports: [{port: 80}]}"))...)
}

// startPipeline returns a sync that has come to its WAIT stage.
func (a *syncedApp) startPipeline() *process {
	p := a.withPipeline("1h").start(a.command("sync")...)
	return p.until(says(p, "WAIT"))
}

func (a *syncedApp) wantOnlyPrimary(version string, configMaps ...string) {
	a.t.Helper()
	a.wantLive("deployments,services,configmaps", slices.Concat([]string{"web", "front"}, configMaps, []string{"settings"})...)
	a.wantField("deployment/web", pipelineImage, "web:"+version)
	a.wantField("configmap/settings", ".data.version", "v"+version)
}

func TestPipelineRunsInOrderAndLeavesNoVariantAfterSuccessFailureOrInterruption(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	old := configMap("old", "")
	a.withPipeline("1h").atRevision("1", old).sync().wantCode(0).wantText("without its pipeline")

	a.atRevision("2").sync("--dry-run").wantCode(0).wantStage("K8S_BASELINE_CLEAN", sync.StageNotRun).wantStep("Deployment web-canary", report.Create, "")
	waiting := a.startPipeline()
	a.wantField("deployment/web", pipelineImage, "web:1")
	a.wantField("deployment/web-baseline", pipelineImage, "web:1")
	a.wantField("deployment/web-canary", pipelineImage, "web:2")
	a.wantField("deployment/web-canary", ".spec.replicas", "2")
	a.wantField("deployment/web-canary", ".spec.template.spec.containers[0].envFrom[0].configMapRef.name", "settings-canary")
	a.wantField("service/front-canary", ".spec.selector", `{"app":"web","pipecd.dev/variant":"canary"}`)
	waiting.interrupt().wantCode(1).wantStage("WAIT", sync.StageFailed)
	a.wantOnlyPrimary("1", "old")

	invalid := document("v1", "ServiceAccount", "invalid", "sekrets: []")
	a.withPipeline("1ms").atRevision("2", invalid, configMap("added", ""))
	a.sync().wantCode(1).wantStage("K8S_PRIMARY_ROLLOUT", sync.StageFailed)
	a.wantOnlyPrimary("1", "old")
	a.atRevision("1", old).diff().wantCode(0)

	// No pod runs in this cluster, so a canary never becomes ready.
	a.atRevision("2").sync("--wait", "--timeout", "2s").wantCode(1).wantStage("K8S_CANARY_ROLLOUT", sync.StageFailed).wantFinding(report.NotReady, report.Gap)
	a.wantOnlyPrimary("1", "old")

	a.sync().wantCode(0).wantStep("Deployment web-baseline", report.Delete, "K8S_BASELINE_CLEAN").wantStep("ConfigMap old", report.Delete, "")
	a.wantOnlyPrimary("2")
	a.diff().wantCode(0)

	a.define("\n  pipeline: {stages: [{name: K8S_CANARY_ROLLOUT}]}\n  workloads: [{name: wbe}]")
	a.atRevision("3").sync().wantCode(2).wantText(`Deployment "wbe"`)

	a.define("\n  pipeline: {stages: [{name: K8S_CANARY_ROLLOUT}, {name: WAIT_APPROVAL}]}\n  quickSync: {addVariantLabelToSelector: true}")
	a.atRevision("3").sync().wantCode(2).wantText("app.pipecd.yaml:4", "WAIT_APPROVAL is not supported")
	a.wantOnlyPrimary("2")
	a.sync("--quick").wantCode(0)
	a.wantOnlyPrimary("3")
}

func TestVariantsOfAKilledPipelineGoAtTheNextSync(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.withPipeline("1h").atRevision("1").sync().wantCode(0)
	a.atRevision("2").startPipeline().kill()
	a.atRevision("1").sync().wantCode(0).wantStep("Deployment web-canary", report.Delete, "unfinished pipeline")
	a.wantOnlyPrimary("1")
}

func TestAFailedPipelineOverAdoptedObjectsDoesNotClaimARollback(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.cluster.Apply(t, a.namespace, configMap("theirs", "k: old"))
	a.define("\n  planner: {alwaysUsePipeline: true}\n  pipeline: {stages: [{name: K8S_PRIMARY_ROLLOUT}]}")
	a.write("app.yaml", configMap("theirs", "k: new"), configMap("added", ""), document("v1", "ServiceAccount", "invalid", "sekrets: []"))
	a.sync("--adopt").wantCode(1).wantText("the rollback failed too: no earlier revision is on record")
	a.kubectl("get", "configmap/added")
}

func TestARollbackEndsWithTheLossOfTheLock(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.define("\n  pipeline: {stages: [{name: K8S_PRIMARY_ROLLOUT}, {name: WAIT, with: {duration: 1h}}]}")
	a.atRevision("1").sync().wantCode(0)
	var interrupted, lost atomic.Bool
	stall, stalled := stallAt("settings")
	proxy := apiProxy(t, a.cluster, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		writes := r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.Contains(r.URL.Path, "/leases/")
		if writes && lost.Load() {
			t.Errorf("%s %s came after the lock was lost", r.Method, r.URL.Path)
		}
		if writes && interrupted.Load() && stall(path.Base(r.URL.Path), w, r) {
			lost.Store(true) // The sync has given up the stalled write.
		} else {
			next.ServeHTTP(w, r)
		}
	})
	p := a.atRevision("2").start(a.command("sync", proxy...)...)
	p.until(says(p, "WAIT"))
	interrupted.Store(true)
	p.signal(os.Interrupt).until(stalled)
	a.cluster.Kubectl(t, "delete", "leases", "--all", "-n", a.inventory)
	p.wait().wantCode(1).wantText("the rollback failed too", "lost the lease")
}

func TestAPipelineWhoseUndoBackupHasNowhereToGoIsRefusedBeforeItsFirstStage(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	a.withPipeline("1ms").atRevision("1", configMap("old", "")).sync().wantCode(0)
	a.davit = a.withEnv("DAVIT_PASSWORD=wrong")
	a.atRevision("2").sync().wantCode(2).wantText("undo backup")
	a.wantOnlyPrimary("1", "old")
}

func (r *result) wantStage(name string, status sync.StageStatus) *result {
	r.t.Helper()
	var got struct{ Stages []sync.StageResult }
	if r.decode(&got); !slices.Contains(got.Stages, sync.StageResult{Name: name, Status: status}) {
		r.t.Errorf("want stage %s to be %s from %v", name, status, r)
	}
	return r
}

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/model/report"
)

func TestRestorePutsADefinitionItsInstanceAndTheStatusBeforeTheOperator(t *testing.T) {
	p := objectTrip(t)
	p.addDatabase()
	p.source(webDeployment, `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}`)
	p.own("databases.NS.example.com/main", "secret/login")
	p.backUp()

	p.restore("--exclude-resources=crd").wantCode(2).wantText("does not serve the kind Database", "CustomResourceDefinition")
	if p.get("namespace/NS").Exists() {
		t.Fatal("a refused restore made the namespace")
	}

	refuseStatus := p.watchWrites(func(write string, w http.ResponseWriter, _ *http.Request) bool {
		if strings.HasSuffix(write, "/status") {
			http.Error(w, "not now", http.StatusForbidden)
		}
		return strings.HasSuffix(write, "/status")
	})
	p.restore(refuseStatus.flags...).wantCode(3).wantFinding(report.ObjectFailed, report.Gap).wantText("may be the operator of Database")
	refuseStatus.wantOrder(t, "POST secrets", "POST databases")
	refuseStatus.wantOrder(t, "POST customresourcedefinitions", "POST databases")
	if p.get("deployment/web").Exists() {
		t.Error("the operator was started though its resource has no status")
	}

	log := p.watchWrites(nil)
	p.restore(log.flags...).wantCode(0).wantStep("Database main", report.Update, "lacks its status")
	log.wantOrder(t, "PATCH databases/main/status", "POST deployments")
	p.want("databases.NS.example.com/main", "status.initialised", "true", "spec.serial", "9007199254740993")
	p.want("secret/login", "metadata.ownerReferences.0.uid", p.get("databases.NS.example.com/main").Get("metadata.uid").Str)
	p.wantNoWrites()
}

// deadWebhook turns down each ConfigMap of the namespace that is labelled as checked.
const deadWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NS},
  webhooks: [{name: check.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail, timeoutSeconds: 1,
    clientConfig: {service: {namespace: NS, name: web}}, objectSelector: {matchLabels: {checked: NS}},
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}`

func TestRestorePutsAWebhookAfterItsBackendAndNamesOneThatStaysDown(t *testing.T) {
	p := objectTrip(t)
	p.shared("validatingwebhookconfiguration/NS")
	p.source(configMap("checked, labels: {checked: NS}", ""), configMap("free", ""), webDeployment, webService)
	p.source(deadWebhook)
	p.backUp()

	log := p.watchWrites(nil)
	p.restore(log.flags...).wantCode(0)
	log.wantOrder(t, "POST services", "POST deployments", "POST validatingwebhookconfigurations")

	p.kubectl(p.to, "delete configmap/checked configmap/free")
	log = p.watchWrites(nil)
	p.restore(append(log.flags, "--retry-timeout=2s")...).wantCode(3).
		wantFinding(report.ObjectFailed, report.Gap).wantText(p.expand("ConfigMap NS/checked"), "check.example.com")
	if writes := strings.Join(log.all(), ","); strings.Count(writes, "POST configmaps") < 3 || strings.Contains(writes, "webhook") {
		t.Errorf("want retries, and the webhook left alone: %s", writes)
	}
	if !p.get("configmap/free").Exists() {
		t.Error("one object's failure stopped another")
	}
}

func TestRestoreRetriesThrottlingAndFinishesAfterAKill(t *testing.T) {
	p := objectTrip(t)
	p.source(configMap("a", "k: v"), configMap("b", "k: v"), webDeployment, webService)
	p.backUp()

	var throttled atomic.Int32
	stall, reached := stallAt("PATCH deployments/web")
	log := p.watchWrites(func(write string, w http.ResponseWriter, r *http.Request) bool {
		if write == "POST configmaps" && throttled.Add(1) <= 2 {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "slow down", http.StatusTooManyRequests)
			return true
		}
		return stall(write, w, r)
	})
	p.start(p.restoreArgs(log.flags...)...).until(reached).kill()
	p.want("configmap/b", "data.k", "v")

	p.restore().wantCode(0).wantStep("Deployment web", report.Update, "lacks its field managers").wantStep("ConfigMap a", report.Unchanged, "")
	p.wantNoWrites()
}

func TestRestorePreflightFindsWhatTheTargetLacks(t *testing.T) {
	p := objectTrip(t)
	p.addDatabase()
	p.source(claimOfClass("data", "NS-gone", ""), configMap("a", ""), configMap("b", ""), webDeployment)
	p.backUp()
	only := func(resources string, flags ...string) *result {
		return p.restore(append(flags, "--include-resources="+resources)...)
	}

	only("pvc").wantCode(2).wantText(p.expand("--storage-class-mappings=NS-gone:"))
	only("pvc", "--dry-run").wantCode(2).wantStep("PersistentVolumeClaim data", report.Create, "")
	if p.get("namespace/NS").Exists() {
		t.Fatal("a refused restore made the namespace")
	}
	invalid := p.file("{target: {kind: Deployment}, patch: {spec: {replicas: -1}}}")
	only("deploy", "--dry-run", "--patch", invalid).wantCode(3).wantFinding(report.ObjectFailed, report.Gap)

	p.target(strings.Replace(databaseKind, "name: v1", "name: v2", 1),
		`{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {configmaps: "1"}}}`)
	only("databases.NS.example.com").wantCode(2).wantText("does not serve Database at", "only at v2")
	only("cm", "--dry-run").wantCode(3).wantFinding(report.QuotaExceeded, report.Gap)

	p.target(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: team},
  rules: [{apiGroups: ["", apps], resources: [deployments, configmaps], verbs: [get, list]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: team}, subjects: [{kind: ServiceAccount, name: team}]}`)
	team := "--context=" + p.to.As(t, p.ns, "team").Context
	only("deploy", team).wantCode(2).wantText(p.expand("create deployments.apps in NS"))
	p.kubectl(p.to, "patch role/team --type=json", `-p=[{"op":"replace","path":"/rules/0/verbs","value":["*"]}]`)
	only("deploy", team).wantCode(0).wantStep("Deployment web", report.Create, "")
	only("deploy", "--wait", "--timeout=1s").wantCode(3).wantFinding(report.NotReady, report.Gap)
}

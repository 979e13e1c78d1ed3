package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/programs"
)

// make test-all runs this in a lab whose first cluster is the older one, and in one whose second is.
func TestMainJobsAcrossVersions(t *testing.T) {
	need.Slow(t, "repeats others on two versions of Kubernetes")
	first, second := labtest.Clusters(t)
	if serverVersion(t, first) == serverVersion(t, second) {
		t.Skip("both clusters have one version: DAVIT_LAB_KUBERNETES gives them two")
	}
	t.Logf("%s is %s, and %s is %s", first.Context, serverVersion(t, first), second.Context, serverVersion(t, second))
	for name, test := range map[string]func(*testing.T){
		"backup and restore of volumes":  TestRunningAppMovesToAnotherClusterWithAllItsData,
		"restricted movers":              TestMoversMeetTheRestrictedLevelAndAQuotaAsTheWorkloadsUser,
		"snapshots":                      TestSnapshotIsCopiedAfterTheHooksHaveLetGo,
		"restore in place":               TestRestoreOverLiveDataStopsWritersAndBringsThemBackAfterAKill,
		"restore of owners":              TestRestoreKeepsOwnersAndDoublesNothing,
		"restore of field managers":      TestToolsKeepManagingTheirFieldsAfterARestore,
		"restore of revisions":           TestPodsComeBackOnTheRevisionsThatTheyRan,
		"sync":                           TestSyncOfAnUnchangedAppOnlyReadsAndDiffShowsOnlyRealDrift,
		"prune and its undo":             TestUndoOfAPrunedClaimBringsItsDataBack,
		"a proxy without SPDY":           testExecOverWebSocket,
		"migration":                      TestMigrateARunningApp,
		"migration without a network":    TestAnAppInANamespaceThatDeniesAllTrafficIsBackedUpAndMigrated,
		"the operator's install and run": TestInstalledOperatorBacksUpRestoresAndMigratesVolumes,
	} {
		t.Run(name, test)
	}
}

func serverVersion(t *testing.T, c *labtest.Cluster) string {
	return strings.TrimPrefix(gjson.Get(c.Kubectl(t, "get", "--raw=/version"), "gitVersion").Str, "v")
}

// Only the newer version takes exec over a WebSocket. The older must say that the volume is missing.
func testExecOverWebSocket(t *testing.T) {
	t.Parallel()
	_, c := labtest.Clusters(t)
	d, ns := newDavit(t).withQuickKey().withMovers(), c.Namespace(t)
	c.Apply(t, ns, dataClaim("data")+dataPod{name: "app", claims: []string{"data"}}.pod())
	c.WaitReady(t, ns, "pod/app")
	c.Exec(t, ns, "app", "head -c 3000000 /dev/urandom >/data/file")
	r := backUpData(d, c, ns, "b", apiProxy(t, c, func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.HasPrefix(r.Header.Get("Upgrade"), "SPDY") {
			r.Header.Del("Upgrade")
			r.Header.Del("Connection")
		}
		pass.ServeHTTP(w, r)
	})...)
	if strings.HasPrefix(serverVersion(t, c), programs.OldestKubernetes) {
		t.Log(r.wantCode(3).wantFinding(report.VolumeNotCopied, report.Gap).Report.Errors)
	} else if v := claimReport(r.wantCode(0), "data"); v.Bytes != 3000000 {
		t.Errorf("backed up %+v", v)
	}
}

// ordinaryApp has the usual kinds, to which each version adds its own defaults.
const ordinaryApp = webDeployment + "\n---\n" + webService + `
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, replicas: 0, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
  template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: agent, image: agent}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: yearly}, spec: {schedule: "@yearly",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 1m}}}]}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: outside}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {password: secret}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: NS}, spec: {priorityLevelConfiguration: {name: workload-low}}}
---
` + denyAll

const (
	// gatedDeployment has a field that 1.29 knows, but drops behind a feature gate.
	gatedDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: gated}, spec: {replicas: 0, selector: {matchLabels: {app: gated}},
  template: {metadata: {labels: {app: gated}}, spec: {hostUsers: false, hostPID: false, containers: [{name: app, image: app}]}}}}`
	// newService has one that 1.29 does not know.
	newService = `{apiVersion: v1, kind: Service, metadata: {name: near}, spec: {trafficDistribution: PreferClose, ports: [{port: 80}]}}`
	newKind    = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {validations: [{expression: "true"}],
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]}}}`
	// oldVersion is an API version that 1.34 serves no more.
	oldVersion = `{apiVersion: flowcontrol.apiserver.k8s.io/v1beta3, kind: FlowSchema, metadata: {name: old}, spec: {priorityLevelConfiguration: {name: workload-low}}}`
)

func TestObjectsBetweenVersions(t *testing.T) {
	t.Parallel()
	need.Slow(t, "installs a second version of Kubernetes")
	older, newer := labtest.PrivateAt(t, programs.OldestKubernetes), labtest.PrivateAt(t, programs.NewestKubernetes)
	between := func(t *testing.T, from, to *labtest.Cluster) *trip {
		return &trip{davit: newDavit(t).withQuickKey(), from: from, to: to, ns: from.Namespace(t)}
	}
	t.Run("a whole cluster goes up in silence", func(t *testing.T) { testWholeClusterBetween(between(t, older, newer)) })
	t.Run("and down", func(t *testing.T) { testWholeClusterBetween(between(t, newer, older)) })
	t.Run("a restore names the fields that are lost", func(t *testing.T) { testRestoreLosesFields(between(t, newer, older)) })
	t.Run("a cutover that would lose them is refused", func(t *testing.T) {
		p := between(t, newer, older)
		p.source(gatedDeployment, newService)
		cutover := []string{"migrate", "cutover", "m", "-n", p.ns, "--from-context", newer.Context, "--to-context", older.Context, "--record-namespace", p.ns, "-o", "json"}
		wantBothLosses(p.run(cutover...).wantCode(2))
		p.want("deploy/gated", "metadata.name", "")
		p.ok(append(cutover, "--allow", string(report.FieldsDropped))...)
		p.want("deploy/gated", "metadata.name", "gated")
	})
	t.Run("a kind that the older lacks is refused until it is left out", func(t *testing.T) {
		p := between(t, newer, older)
		p.source(newKind, webService)
		p.backUp("--include-cluster-resources", "--include-resources=services,validatingadmissionpolicies")
		p.restore().wantCode(2).wantText("ValidatingAdmissionPolicy", "version of Kubernetes")
		p.restore("--exclude-resources=validatingadmissionpolicies").wantCode(0).wantQuiet()
	})
	t.Run("a sync loses no field in silence", func(t *testing.T) {
		a := newSyncedApp(t, older).write("app.yaml", gatedDeployment)
		for _, flags := range [][]string{{"--dry-run"}, nil, nil} {
			a.sync(flags...).wantCode(3).wantFinding(report.FieldsDropped, report.Gap).wantText("hostUsers")
		}
		a.sync("--allow", string(report.FieldsDropped)).wantCode(0)
		a.write("app.yaml", newService).sync().wantCode(3).wantFinding(report.ObjectFailed, report.Gap).wantText("trafficDistribution")
		newSyncedApp(t, newer).write("app.yaml", gatedDeployment, newService).sync().wantCode(0).wantQuiet()
	})
	t.Run("a sync follows a kind from one API version to the next", func(t *testing.T) {
		newSyncedApp(t, newer).write("app.yaml", oldVersion).sync().wantCode(2).wantText("use apiVersion flowcontrol.apiserver.k8s.io/v1")
		a := newSyncedApp(t, older).write("app.yaml", oldVersion, webService)
		a.sync().wantCode(0).wantQuiet()
		uid := a.uid("flowschema/old")
		a.write("app.yaml", strings.Replace(oldVersion, "v1beta3", "v1", 1), webService).sync("--prune").wantCode(0).wantQuiet()
		a.wantField("flowschema/old", ".metadata.uid", uid)
		a.write("app.yaml", webService).sync("--prune", "--yes").wantCode(0).wantQuiet()
		a.wantField("flowschema/old", ".metadata.uid", "")
	})
}

func testWholeClusterBetween(p *trip) {
	p.source(ordinaryApp)
	p.ok("backup", "create", "b", "--context", p.from.Context, "-o", "json").wantQuiet()
	p.restore("--dry-run").wantCode(0).wantQuiet()
	p.restore().wantCode(0).wantQuiet()
	p.want("statefulset/db", "spec.volumeClaimTemplates.0.metadata.name", "data")
	// The target is now what the source would be after a change of version.
	p.wantNoWrites("--existing-resource-policy=replace", "--prune").wantQuiet()
	p.ok("backup", "diff", "b", "--context", p.to.Context)
}

func testRestoreLosesFields(p *trip) {
	p.source(gatedDeployment, newService, webDeployment)
	p.backUp()
	wantBothLosses(p.restore("--dry-run").wantCode(3))
	wantBothLosses(p.restore().wantCode(3))
	p.want("deploy/gated", "metadata.name", "gated", "spec.template.spec.hostUsers", "")
	wantBothLosses(p.restore().wantCode(3))
	p.kubectl(p.to, "set image deploy/gated app=other")
	wantBothLosses(p.restore("--existing-resource-policy=update").wantCode(3))
	p.wantNoWrites("--allow", string(report.FieldsDropped)).wantQuiet()
}

func wantBothLosses(r *result) {
	r.t.Helper()
	var names []string
	for _, f := range r.Report.Findings.With(report.FieldsDropped).Of(report.Gap) {
		names = append(names, f.Key.Name)
	}
	if slices.Sort(names); !slices.Equal(names, []string{"gated", "near"}) {
		r.t.Errorf("fields of %q are said to be lost by %v", names, r)
	}
	r.wantText("spec.template.spec.hostUsers", "spec.trafficDistribution")
}

package e2e

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/restore/mark"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

func TestARestoreSharesTheGapsOfItsBackup(t *testing.T) {
	p := objectTrip(t)
	p.source(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`, `{apiVersion: v1, kind: Secret, metadata: {name: key}}`)
	reader := p.from.As(t, p.ns, "reader")
	p.kubectl(p.from, "create role reader --verb=get,list --resource=configmaps")
	p.kubectl(p.from, "create rolebinding reader --role=reader --serviceaccount=NS:reader")
	labtest.Eventually(t, func() error {
		_, err := reader.TryKubectl(t, "get", "configmaps", "-n", p.ns)
		return err
	})
	p.run("backup", "create", "b", "-n", p.ns, "--context", reader.Context, "--include-resources=configmaps,secrets").wantCode(3)

	p.restore("--dry-run").wantCode(3).wantFinding(report.ObjectsForbidden, report.Gap)
	p.restore("--include-resources=configmaps").wantQuiet()
	p.restore().wantCode(3).wantFinding(report.ObjectsForbidden, report.Gap)
	p.restore("--allow="+string(report.ObjectsForbidden)).wantQuiet().wantFinding(report.ObjectsForbidden, report.Note)
}

// importApps makes backup b of a Velero tarball, in which each Deployment mounts the claim of its name.
func (p *trip) importApps(volumes map[string]string) {
	p.t.Helper()
	files := map[string]string{"metadata/version": "1.1.0"}
	for name, volume := range volumes {
		app := dataPod{name: name, claims: []string{name}}
		for resource, manifest := range map[string]string{"deployments.apps": app.deployment(), "persistentvolumeclaims": dataClaim(name, "volumeName: '"+volume+"'")} {
			text := p.kubectl(p.from, "create --dry-run=server -o=json -f", p.file(manifest))
			if volume != "" {
				text = strings.Replace(text, `"Pending"`, `"Bound"`, 1)
			}
			files["resources/"+resource+"/namespaces/"+p.ns+"/"+name+".json"] = text
		}
	}
	p.ok("backup", "import", writeTarball(p.t, "b.tar.gz", files), "--name=b")
}

func TestNoWorkloadStartsOnAClaimWithoutItsData(t *testing.T) {
	p := objectTrip(t)
	p.importApps(map[string]string{"absent": "gone-1", "waiting": "gone-2", "unbound": ""})
	p.target(dataPod{name: "waiting", claims: []string{"waiting"}}.deployment())

	p.restore("--dry-run").wantCode(3).wantFinding(report.ClaimWithoutData, report.Gap)
	for range 2 {
		r := p.restore().wantCode(3)
		if gaps := r.Report.Findings.Of(report.Gap); len(gaps) != 2 || len(gaps.With(report.ClaimWithoutData)) != 2 {
			t.Errorf("want one gap for each claim that had data, got %q", gaps.Lines())
		}
		p.want("pvc/absent", "metadata.name", "absent")
		p.want("deployment/absent", "metadata.name", "")
		p.want("deployment/waiting", "spec.replicas", "0")
		p.want("deployment/unbound", "spec.replicas", "1")
	}

	p.restore("--include-names=absent", "--restore-volumes=false").wantQuiet()
	p.want("deployment/absent", "spec.replicas", "1")
	p.want("deployment/waiting", "spec.replicas", "0")

	p.restore("--allow="+string(report.ClaimWithoutData)).wantQuiet().wantFinding(report.ClaimWithoutData, report.Note)
	p.want("deployment/waiting", "spec.replicas", "1")
	p.wantNoWrites().wantQuiet()
}

func TestRestoresTakeTurnsAndARerunNamesTheFirstUndo(t *testing.T) {
	p := objectTrip(t)
	objects := func(value string) []string {
		return []string{
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: ` + value + `}}`,
			`{apiVersion: NS.example.com/v1, kind: Database, metadata: {name: main}, spec: {value: ` + value + `}}`,
			dataClaim("data"),
		}
	}
	p.shared("crd/databases.NS.example.com")
	for _, apply := range []func(...string){p.source, p.target} {
		apply(databaseKind)
	}
	for _, c := range []*labtest.Cluster{p.from, p.to} {
		c.WaitServed(t, p.expand("crd/databases.NS.example.com"))
	}
	p.source(append(objects("old"), webDeployment)...)
	p.target(objects("new")...)
	p.backUp()

	// Workloads come last, so by then both objects are overwritten.
	intercept, stalled := stallAt("POST deployments")
	first := p.start(p.restoreArgs(append(p.watchWrites(intercept).flags, "--existing-resource-policy=update")...)...).until(stalled)
	p.restore("--timeout=1s").wantCode(2).wantText("is in use by a restore of b")
	p.restore("--dry-run").wantCode(0)
	first.kill()

	undo := p.restore("--existing-resource-policy=update").wantQuiet().Report.UndoBackup
	p.wantNoWrites("--existing-resource-policy=update")
	p.ok("restore", "create", "--from-backup", undo, "--context", p.to.Context, "--existing-resource-policy=update", "--no-undo")
	p.want("configmap/settings", "data.value", "new")
	if leases := p.kubectl(p.to, "get leases -o=name"); leases != "" {
		t.Errorf("leases are left: %s", leases)
	}
}

func TestARestoreThatLosesItsLeaseStartsNothing(t *testing.T) {
	p := objectTrip(t)
	p.source(webDeployment, dataClaim("data"), `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`)
	p.backUp("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: all}, spec: {
  resourceSelectors: [{apiVersion: v1, kinds: [ConfigMap, PersistentVolumeClaim]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: NS, name: web}]}}`))
	p.target(webDeployment)

	intercept, stalled := stallAt("POST configmaps")
	restore := p.start(p.restoreArgs(p.watchWrites(intercept).flags...)...).until(stalled)
	p.kubectl(p.to, "delete lease/davit-claim-data")
	restore.wait().wantCode(1).wantText("lost the lease")
	p.want("deployment/web", "spec.replicas", "0")

	p.restore().wantQuiet()
	p.want("deployment/web", "spec.replicas", "1")
}

func TestAControllerStaysStoppedOverAnotherBackupsHalfWrittenClaim(t *testing.T) {
	p := objectTrip(t)
	p.source(webDeployment, configMap("settings", ""))
	p.backUp("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: all}, spec: {
  resourceSelectors: [{apiVersion: v1, kinds: [ConfigMap]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: NS, name: web}]}}`))

	// This is what a killed restore of the backup "other" leaves.
	p.target(webDeployment, dataClaim("data"))
	p.kubectl(p.to, "annotate pvc/data "+mark.Pending+"=other")
	client, err := cluster.New(p.to.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	catalog, err := client.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// The second finds it stopped, and must add its claim to the record all the same.
	for _, claim := range []string{"never-made", "data"} {
		stopping, err := quiesce.Find(t.Context(), client, catalog, quiesce.Request{
			Holder: "restore", Controllers: []object.Key{object.NewKey(object.Deployment, true, "web", p.ns)},
			Awaited: []object.Key{object.ClaimKey(p.ns, claim)},
		})
		if err == nil {
			err = stopping.Stop(t.Context())
		}
		if err != nil {
			t.Fatal(err)
		}
	}

	for range 2 { // The second has nothing to write.
		p.restore().wantCode(3).wantFinding(report.WorkloadLeftStopped, report.Gap)
		p.want("deployment/web", "spec.replicas", "0")
	}
	p.kubectl(p.to, "annotate pvc/data "+mark.Pending+"-")
	p.restore().wantQuiet()
	p.want("deployment/web", "spec.replicas", "1")
}

func TestRestoresThatShareOnlyAControllerTakeTurns(t *testing.T) {
	need.Slow(t, "waits for a lease or a timeout to run out")
	p := objectTrip(t)
	p.source(webDeployment, configMap("settings", ""))
	p.backUp("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: all}, spec: {
  resourceSelectors: [{apiVersion: v1, kinds: [ConfigMap]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: NS, name: web}]}}`))
	p.target(webDeployment)

	intercept, stalled := stallAt("POST configmaps")
	first := p.start(p.restoreArgs(p.watchWrites(intercept).flags...)...).until(stalled)
	p.restore("--timeout=1s").wantCode(2)
	p.want("deployment/web", "spec.replicas", "0")
	first.kill()
	p.restore().wantQuiet()
	p.want("deployment/web", "spec.replicas", "1")
}

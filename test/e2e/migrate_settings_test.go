package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// Settings for all migrations would reach other tests, so this one has a cluster to itself.
func TestMigrateSettingsAndTheirPrecedence(t *testing.T) {
	need.Slow(t, "starts control planes of its own")
	t.Parallel()
	c := labtest.Private(t)
	examples := filepath.Join(need.Checkout(t), "examples")
	files := filepath.Join(examples, "migration", "shop.yaml")
	m := &move{T: t, davit: newDavit(t), from: c, to: c, name: "shop", source: "shop", target: "shop-new"}
	for _, namespace := range []string{"shop", "davit-system", "openshift-migration"} {
		c.Kubectl(t, "create", "namespace", namespace)
	}
	c.Kubectl(t, "create", "-n", "shop", "-f", filepath.Join(examples, "shop"))
	want := func(r *migrate.Report, bandwidth, endpoint string) {
		t.Helper()
		if r.Settings["rsync-opt-bwlimit"] != bandwidth || string(r.Endpoint) != endpoint {
			t.Errorf("settings %v and endpoint %s, want %s KB/s through %s", r.Settings, r.Endpoint, bandwidth, endpoint)
		}
	}
	dryRun := m.choices("--dry-run")

	c.Kubectl(t, "create", "-n", "davit-system", "configmap", "migration", "--from-literal=rsync_opt_bwlimit=fast")
	m.run("plan", dryRun...).wantCode(2).wantText("ConfigMap davit-system/migration", `cannot be "fast"`)
	c.Kubectl(t, "patch", "-n", "davit-system", "configmap/migration", "-p", `{"data":{"rsync_opt_bwlimit":"1","rsync_endpoint_type":"ClusterIP"}}`)
	want(m.ok("plan", dryRun...), "1", "ClusterIP")

	t.Log("a MigrationController takes the ConfigMap's place")
	c.Apply(t, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: migrationcontrollers.migration.openshift.io},
  spec: {group: migration.openshift.io, scope: Namespaced, names: {kind: MigrationController, plural: migrationcontrollers},
    versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	c.WaitServed(t, "crd/migrationcontrollers.migration.openshift.io")
	c.Apply(t, "openshift-migration", `{apiVersion: migration.openshift.io/v1alpha1, kind: MigrationController, metadata: {name: mc},
  spec: {rsync_opt_bwlimit: 2, rsync_endpoint_type: NodePort, stunnel_tcp_proxy: x}}`)
	r := m.ok("plan", dryRun...)
	want(r, "2", "NodePort")
	wantWarning(t, r, report.SettingIgnored)

	t.Log("files beat the cluster, flags beat files, and the record keeps both")
	want(m.ok("plan", "-f", files), "50000", "NodePort")
	want(m.ok("plan", "-f", files, "--rsync-opt-bwlimit=4"), "4", "NodePort")
	want(m.ok("stage"), "4", "NodePort")
	m.run("rollback", "-f", files).wantCode(2).wantText("asks for a cutover")

	t.Log("a plan's --dry-run for rsync holds for the next step")
	m.ok("plan", "--rsync-opt-extras=--dry-run")
	wantWarning(t, m.ok("cutover"), report.CopyRehearsed)
	m.run("cutover", "-f", files, "--timeout=1ms").wantCode(3)
	if got := c.Kubectl(t, "get", "-n", "shop-new", "deploy,sts", "-o", "name"); got == "" {
		t.Error("the example's workloads were not created")
	}
}

func TestMigratePlanChecksBothSides(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	bindClaim(t, from, m.source, "nfs: {server: files.invalid, path: /shop}")
	from.Apply(t, m.source, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {securityContext: {`+asUser+`},
    containers: [{name: c, image: x, volumeMounts: [{name: v, mountPath: /v}]}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}},
    {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {`+smallClaim+`}}}}]}}}}`)
	from.Kubectl(t, "wait", "-n", m.source, "pvc/db-0-scratch", "--for=create", "--timeout=3m")
	class := labtest.Name(t)
	plan := func(flags ...string) *result {
		return m.run("plan", append(flags, "--dry-run", "-n", m.source, "--namespace-mappings", m.source+":"+m.target, "--storage-class-mappings", ":"+class)...)
	}

	plan().wantCode(2).wantText("has no storage class", "--storage-class-mappings")
	to.DeleteLater(t, "storageclass/"+class, "csidriver/"+class)
	to.Apply(t, "", strings.ReplaceAll(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NAME}, provisioner: NAME}
---
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: NAME}, spec: {fsGroupPolicy: None}}`, "NAME", class))
	plan().wantCode(3).wantText("fsGroupPolicy None", "takes --run-as-root or --run-as-user")
	m.run("cutover", "-o=json", "-n", m.source, "--namespace-mappings", m.source+":"+m.target, "--storage-class-mappings", ":"+class).
		wantCode(2).wantFinding(report.PodVolumeNotMoved, report.Gap)
	m.wantReplicas("1", "")
	from.Kubectl(t, "annotate", "-n", m.source, "pvc/db-0-scratch", report.AllowAnnotation+"="+string(report.PodVolumeNotMoved))
	plan("-o=json").wantCode(0).wantFinding(report.PodVolumeNotMoved, report.Note)

	viewer := to.As(t, m.target, "viewer")
	to.DeleteLater(t, "clusterrolebinding/"+class)
	to.Kubectl(t, "create", "clusterrolebinding", class, "--clusterrole=view", "--serviceaccount="+m.target+":viewer")
	plan("--to-context", viewer.Context).wantCode(2).wantText("you may not")

	to.Kubectl(t, "annotate", "namespace", m.target, "openshift.io/sa.scc.uid-range=5000/100")
	plan("--run-as-user=7").wantCode(2).wantText("outside the range 5000/100")

	to.Kubectl(t, "create", "-n", m.target, "quota", "small", "--hard=requests.memory=1500Mi")
	to.Kubectl(t, "wait", "-n", m.target, "quota/small", `--for=jsonpath={.status.used.requests\.memory}=0`, "--timeout=3m")
	plan("--target-rsync-pod-memory-requests=2Gi").wantCode(2).wantText("left in the quota")
	plan("-o=json").wantCode(0).wantFinding(report.MoversShrunk, report.Note)

	to.Kubectl(t, "label", "namespace", m.target, "pod-security.kubernetes.io/enforce=restricted")
	plan().wantCode(2).wantText("would not admit the pods of")

	for flag, want := range map[string]string{
		"--rsync-opt-extras=--remove-source-files": "alters the source",
		"--src-supplemental-groups=1,a":            `"1,a"`,
	} {
		plan(flag).wantCode(2).wantText(want)
	}
}

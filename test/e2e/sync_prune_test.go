package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestPruneDeletesAClusterRoleOfAnAppThatSetsANamespaceAndUndoBringsItBack(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	namespace, role := labtest.Name(t), labtest.Name(t)
	a.cluster.DeleteLater(t, "namespace/"+namespace, "clusterrole/"+role)
	a.define(fmt.Sprintf("\n  name: viewer\n  input: {namespace: %s}\n  quickSync: {prune: true}", namespace))
	a.write("namespace.yaml", document("v1", "Namespace", namespace+`, annotations: {pipecd.dev/order: "0"}`, ""))
	roleManifest := document("rbac.authorization.k8s.io/v1", "ClusterRole", role+`, annotations: {pipecd.dev/order: "1"}`,
		`rules: [{apiGroups: [""], resources: [services], verbs: [list]}]`)
	unaided := a.where("sync", a.dir, "-o", "json")
	a.write("role.yaml", roleManifest).ok(unaided...).wantText(`"rbac.authorization.k8s.io:ClusterRole::` + role + `"`)

	a.write("role.yaml").ok(append(unaided, "--prune=false")...).wantStep("ClusterRole "+role, report.Skip, "pruning is off")
	a.run(a.where("diff", a.dir)...).wantCode(4).wantText("delete ClusterRole " + role)
	pruned := a.ok(unaided...).wantStep("ClusterRole "+role, report.Delete, "left the manifests")
	a.wantField("clusterrole/"+role, ".metadata.name", "")

	a.undo(pruned)
	a.wantField("clusterrole/"+role, ".rules[0].resources[0]", "services")
	a.ok(unaided...)
	a.wantField("clusterrole/"+role, ".metadata.name", role)
	a.write("role.yaml", roleManifest).ok(append(unaided, "--adopt")...)
	a.ok(a.where("diff", a.dir)...)
}

func TestPruneDeletesNothingAfterAnyFailure(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	var names, most []string
	for i := range 9 {
		names = append(names, fmt.Sprint("m", i))
		most = append(most, configMap(names[i], ""))
	}
	a.write("most.yaml", most...).write("last.yaml", configMap("z", "")).sync().wantCode(0)

	a.write("most.yaml").sync("--prune").wantCode(2).wantText("deletes 9 of the 10 objects", "--yes")
	a.sync("--prune", "--dry-run").wantCode(0).wantStep("ConfigMap m0", report.Delete, "")
	a.write("last.yaml").sync("--prune").wantCode(2).wantText("holds no objects", "--yes")
	a.run(a.where("app", "delete", a.name)...).wantCode(2).wantText("--yes")

	a.write("most.yaml", most...)
	a.write("bad.yaml", "kind: [").sync("--prune", "--yes").wantCode(2).wantText("bad.yaml:1")
	a.write("bad.yaml", document("v1", "Service", "bad", "spec: {prots: []}")).sync("--prune").wantCode(3).wantFinding(report.ObjectFailed, report.Gap)
	a.write("bad.yaml")
	a.sync("--prune", "--repo", filepath.Join(a.dir, "most.yaml", "no-folder")).wantText("undo backup", "--no-undo")

	// The proxy has discovery go group by group, and fails one that the app does not use.
	broken := apiProxy(t, a.cluster, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/apis" {
			r.Header.Set("Accept", "application/json")
		}
		if r.URL.Path == "/apis/policy/v1" {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	a.sync(append(broken, "--prune")...).wantCode(3).wantFinding(report.PruneBlocked, report.Gap).wantStep("ConfigMap z", report.Hold, "")
	a.wantLive("configmaps", append(names, "z")...)

	a.sync("--prune").wantCode(0)
	a.wantLive("configmaps", names...)
}

func TestPruneHoldsWhatOthersNeedAndBacksUpWhatCascades(t *testing.T) {
	t.Parallel()
	a := newSyncedApp(t, labtest.APIServer(t))
	shared, group := labtest.Name(t), labtest.Name(t)+".example.com"
	a.cluster.DeleteLater(t, "namespace/"+shared, "crd/moons."+group)
	b := a.sibling("blog")
	for _, app := range []*syncedApp{a, b} {
		app.write("shared.yaml", document("v1", "Namespace", shared+", labels: {"+app.name+": here}", ""), syncDefinition(group, "Moon", "Namespaced"))
	}
	a.write("own.yaml", configMap("parent", ""), configMap(`precious, annotations: {davit.dev/prune: "false"}`, ""),
		configMap("slow, finalizers: [example.com/hold]", ""), configMap("kept", ""))
	a.sync().wantCode(0)
	a.kubectl("annotate", "configmap/kept", "helm.sh/resource-policy=keep")
	b.sync().wantCode(0).wantStep("Namespace "+shared, report.Update, "shared with app shop")
	a.diff().wantCode(0)
	a.cluster.Apply(t, a.namespace, configMap("child, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: parent, uid: "+a.uid("configmap/parent")+"}]", "k: v"))

	removed := a.remove("--timeout", "2s").wantCode(3).wantFinding(report.ObjectFailed, report.Gap).
		wantStep("Namespace "+shared, report.Hold, "app blog still needs it").
		wantStep("CustomResourceDefinition moons."+group, report.Hold, "app blog still needs it").
		wantStep("ConfigMap precious", report.Hold, "davit.dev/prune").
		wantStep("ConfigMap kept", report.Hold, "helm.sh/resource-policy")
	status := a.ok(a.where("app", "status", a.name)...).wantText("slow", "Terminating", "precious")
	if strings.Contains(status.Stdout, "parent") || strings.Contains(status.Stdout, shared) {
		t.Errorf("want only what is unconfirmed or held from %v", status)
	}
	a.kubectl("wait", "--for=delete", "configmap/child", "--timeout", labtest.Patience.String())
	a.kubectl("patch", "configmap/slow", "-p", `{"metadata":{"finalizers":null}}`)
	a.undo(removed)
	a.wantField("configmap/child", ".metadata.ownerReferences[0].uid", a.uid("configmap/parent"))
	a.kubectl("patch", "configmap/slow", "-p", `{"metadata":{"finalizers":null}}`)

	a.cluster.Apply(t, shared, document(group+"/v1", "Moon", "stranger", ""))
	b.remove().wantCode(0).
		wantStep("Namespace "+shared, report.Hold, "still holds Moon").
		wantStep("CustomResourceDefinition moons."+group, report.Hold, "still holds Moon")
}

func syncClaim(name, class string) string {
	return document("v1", "PersistentVolumeClaim", name, "spec: {storageClassName: "+class+", accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}")
}

func TestClaimThatMovesBetweenAppsKeepsItsUIDInEitherOrder(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	x := newSyncedApp(t, c)
	y := x.sibling("blog")
	claims := []string{syncClaim("bound", c.Class(t, labtest.ImmediateClass)), syncClaim("unbound", "none")}
	x.write("own.yaml", configMap("x", "")).write("claims.yaml", claims...).sync().wantCode(0)
	y.write("own.yaml", configMap("why", ""))
	x.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", "pvc/bound", "--timeout", labtest.Patience.String())
	uids := x.uid("pvc/bound") + x.uid("pvc/unbound")

	// The old owner goes first.
	x.write("claims.yaml").sync("--prune").wantCode(0).wantStep("PersistentVolumeClaim bound", report.Hold, "--prune-volumes")
	y.write("claims.yaml", claims...).sync("--prune").wantCode(2).wantText("belongs to app shop")
	y.sync("--prune", "--adopt").wantCode(0)
	x.sync("--prune", "--prune-volumes").wantCode(0).wantStep("PersistentVolumeClaim bound", report.Hold, "app blog still needs it")

	// The new owner goes first.
	x.write("claims.yaml", claims...).sync("--prune", "--adopt").wantCode(0).wantFinding(report.DeclaredByOther, report.Warning)
	y.write("claims.yaml").remove("--prune-volumes").wantCode(0).wantStep("PersistentVolumeClaim bound", report.Hold, "app shop still needs it")

	if now := x.uid("pvc/bound") + x.uid("pvc/unbound"); now != uids {
		t.Errorf("the claims' UIDs went from %s to %s", uids, now)
	}
}

func TestUndoOfAPrunedClaimBringsItsDataBack(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"Delete", "Retain"} {
		t.Run(policy, func(t *testing.T) {
			t.Parallel()
			c, _ := labtest.Clusters(t)
			a := newSyncedApp(t, c)
			a.davit = a.withMovers()
			// Each pod writes as it ends, which a copy of a running app would miss.
			pod := func(name string) string {
				return `{securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}, volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],
    containers: [{name: c, image: ` + labtest.Busybox + `, volumeMounts: [{name: data, mountPath: /data}],
      command: [sh, -c, "trap 'echo ` + name + ` > /data/last-` + name + `; exit' TERM; sleep 3600 & wait"]}]}`
			}
			a.write("db.yaml", syncClaim("data", c.Class(t, labtest.ImmediateClass)), document("v1", "Pod", "db", "spec: "+pod("db")),
				document("apps/v1", "Deployment", "web", "spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: "+pod("web")+"}}"))
			a.sync("--wait").wantCode(0)
			c.Exec(t, a.namespace, "db", "echo precious > /data/file")
			flags := []string{"--prune-volumes"}
			if policy == "Delete" {
				giveToPod(t, c, a.namespace, "db", "pvc/data") // It must outlast the pod until the undo backup has it.
			} else {
				volume := "pv/" + a.field("pvc/data", ".spec.volumeName")
				c.DeleteLater(t, volume)
				a.kubectl("patch", volume, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
				flags = nil
			}
			removed := a.remove(flags...).wantCode(0).wantStep("PersistentVolumeClaim data", report.Delete, "")
			a.wantLive("pods,pvc")

			a.undo(removed)
			c.WaitReady(t, a.namespace, "pod/db")
			a.wantField("deployment/web", ".spec.replicas", "1")
			if got := c.Exec(t, a.namespace, "db", "cat /data/file /data/last-*"); strings.TrimSpace(got) != "precious\ndb\nweb" {
				t.Errorf("the files hold %q", got)
			}
		})
	}
}

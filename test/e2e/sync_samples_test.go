package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// These apps have cluster-scoped objects of fixed names, hence a cluster of their own.
func TestSyncOfPublishedApps(t *testing.T) {
	t.Parallel()
	c := labtest.Private(t)
	t.Run("PipeCD's report of a ClusterRole that is never pruned", func(t *testing.T) { testReportedClusterRoleIsPruned(t, c) })
	t.Run("example", func(t *testing.T) { testSyncExample(t, c) })
	t.Run("samples", func(t *testing.T) { testSamplesDiffCleanAndLeaveNothing(t, c) })
}

// copyOfApp returns a user whose app is a copy of dir, and the arguments that sync it with no other flag.
func copyOfApp(t *testing.T, c *labtest.Cluster, dir string) (*syncedApp, []string) {
	a := newSyncedApp(t, c)
	if err := os.CopyFS(a.dir, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	return a, []string{"sync", a.dir, "--context", c.Context, "-o", "json"}
}

func testReportedClusterRoleIsPruned(t *testing.T, c *labtest.Cluster) {
	a, sync := copyOfApp(t, c, "testdata/cluster-scoped")
	a.ok(sync...).wantText(`"rbac.authorization.k8s.io:ClusterRole::pod-reader"`)
	a.wantField("clusterrole/pod-reader", ".metadata.name", "pod-reader")
	a.write("clusterrole.yaml").ok(sync...).wantStep("ClusterRole pod-reader", report.Delete, "left the manifests")
	a.wantField("clusterrole/pod-reader", ".metadata.name", "")
	a.wantField("namespace/test", ".status.phase", "Active")
}

// testSyncExample takes the steps of the example's README.
func testSyncExample(t *testing.T, c *labtest.Cluster) {
	a, sync := copyOfApp(t, c, "../../examples/sync")
	a.ok(sync...).wantStep("Namespace guestbook", report.Create, "")
	a.write("access.yaml").run("diff", a.dir, "--context", c.Context).wantCode(4).wantText("delete ClusterRole guestbook")
	pruned := a.ok(sync...).wantStep("ClusterRole guestbook", report.Delete, "")
	a.ok("app", "status", "guestbook", "--context", c.Context).wantText("Deployment guestbook/web")
	a.undo(pruned)
	a.wantField("clusterrolebinding/guestbook", ".roleRef.name", "guestbook")
	a.ok("app", "delete", "guestbook", "--yes", "--context", c.Context)
	a.wantField("namespace/guestbook", ".metadata.name", "")
}

func testSamplesDiffCleanAndLeaveNothing(t *testing.T, c *labtest.Cluster) {
	need.Slow(t, "syncs many large apps")
	need.Sample(t, "pipecd")
	for _, sample := range []struct {
		path         string
		ownNamespace bool
		// hasData is for claims that get bound. This cluster has no node on which to back them up.
		hasData bool
		refusal string
	}{
		{path: "argo-cd"},
		{path: "csi-snapshot-crds"},
		{path: "ingress-nginx", ownNamespace: true},
		{path: "istio-bookinfo"},
		{path: "k8s-examples/cassandra"},
		{path: "k8s-examples/mysql-wordpress-pd", hasData: true},
		{path: "local-path-provisioner", ownNamespace: true},
		{path: "online-boutique/kubernetes-manifests.yaml"},
		{path: "online-boutique/helm-chart"},
		{path: "openshift-route-crd"},
		{path: "pipecd/kubernetes/simple"},
		{path: "pipecd/kubernetes/canary"},
		{path: "pipecd/kubernetes/kustomize-local-base"},
		{path: "pipecd/kubernetes/analysis-with-baseline", refusal: "stage ANALYSIS"},
		{path: "pipecd/kubernetes/bluegreen", refusal: "stage K8S_TRAFFIC_ROUTING"},
		{path: "pipecd/kubernetes/canary-patch", refusal: "the patches of K8S_CANARY_ROLLOUT"},
		{path: "pipecd/kubernetes/mesh-istio-canary", refusal: "stage WAIT_APPROVAL"},
		// The sample lacks the chart's _helpers.tpl.
		{path: "pipecd/kubernetes/helm-local-chart", refusal: "no template"},
	} {
		t.Run(sample.path, func(t *testing.T) {
			a := newSyncedApp(t, c)
			a.dir = need.Sample(t, strings.Split(sample.path, "/")...)
			if sample.ownNamespace {
				a.namespace = ""
			}
			if sample.refusal != "" {
				a.sync().wantCode(2).wantText(sample.refusal)
				return
			}
			synced := a.sync().wantCode(0)
			a.diff().wantCode(0)
			removed := a.remove("--prune-volumes", fmt.Sprint("--no-undo=", sample.hasData)).wantCode(0)
			for _, item := range synced.Report.Items {
				removed.wantStep(item.Key.Kind+" "+item.Key.Name, report.Delete, "")
			}
			// Whatever a new sync would not have to create is a leftover.
			for _, item := range a.sync("--dry-run").wantCode(0).Report.Items {
				if item.Reason != "does not exist" {
					t.Errorf("%s is left: it %s", item.Key, item.Reason)
				}
			}
			if left := c.Kubectl(t, "get", "secrets,leases", "-n", a.inventory, "-o", "name"); left != "" {
				t.Errorf("the inventory left %s", left)
			}
		})
	}
}

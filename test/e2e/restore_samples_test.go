package e2e

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

func TestWholeClusterOfRealAppsRestoresIntoANewOneWithEqualSpecs(t *testing.T) {
	need.Slow(t, "starts control planes of its own")
	t.Parallel()
	apps := []struct{ namespace, path string }{
		{"argocd", "argo-cd/install.yaml"},
		{"boutique", "online-boutique/kubernetes-manifests.yaml"},
		{"bookinfo", "istio-bookinfo/bookinfo.yaml"},
		{"wordpress", "k8s-examples/mysql-wordpress-pd"},
		{"cassandra", "k8s-examples/cassandra"},
		{"", "local-path-provisioner/local-path-storage.yaml"},
		{"", "csi-snapshot-crds"},
		{"", "openshift-route-crd/routes.crd.yaml"},
		{"", "rancher/crds/yaml/generated"},
		{"", "ingress-nginx/deploy.yaml"},
	}
	need.Sample(t, apps[0].path)
	from, to := labtest.Private(t), labtest.Private(t)
	for _, app := range apps {
		if app.namespace != "" {
			from.Kubectl(t, "create", "namespace", app.namespace)
		}
		from.Kubectl(t, "apply", "--server-side", "--validate=false", "--namespace="+app.namespace, "-f", need.Sample(t, app.path))
	}
	from.Kubectl(t, "wait", "-n", "wordpress", "--for=jsonpath={.status.phase}=Bound", "--timeout=3m", "pvc", "--all")
	p := &trip{davit: newDavit(t), from: from, to: to}
	p.ok("backup", "create", "b", "--context", from.Context, "--snapshot-volumes=false", "-o", "json").wantQuiet()

	// With no data in the backup, two volumes point at their old disks, and that is for the user to look into.
	oldDisks := "--allow=" + string(report.OldDiskShared)
	p.restore("--dry-run", oldDisks).wantQuiet()
	p.restore(oldDisks).wantQuiet()
	p.wantNoWrites().wantQuiet()
	if diff := cmp.Diff(specs(t, from), specs(t, to)); diff != "" {
		t.Errorf("the clusters differ (-source +target):\n%s", diff)
	}
	for _, item := range p.wantNoWrites("--existing-resource-policy=replace", "--prune").wantQuiet().Report.Items {
		if item.Key.Kind == "Lease" && item.Action != report.Skip {
			t.Errorf("the control plane's own object was considered: %v", item)
		}
	}
}

// specs returns what users decide of each object, read without davit.
func specs(t *testing.T, c *labtest.Cluster) map[string]any {
	t.Helper()
	const kinds = "namespaces,deployments,statefulsets,services,configmaps,secrets,serviceaccounts,roles,rolebindings,clusterroles," +
		"clusterrolebindings,networkpolicies,crds,ingressclasses,storageclasses,pvc,validatingwebhookconfigurations"
	found := map[string]any{}
	for _, o := range gjson.Get(c.Kubectl(t, "get", "-A", "-o=json", kinds), "items").Array() {
		if name := o.Get("metadata.name").Str; name == "kube-root-ca.crt" || name == "kubernetes" || o.Get("metadata.namespace").Str == "kube-system" || o.Get("aggregationRule").Exists() {
			continue
		}
		fields := o.Get("{metadata.labels,spec,data,type,rules,roleRef,subjects,webhooks,provisioner,parameters}").Value().(map[string]any)
		if spec, ok := fields["spec"].(map[string]any); ok && o.Get("kind").Str == "Service" && spec["clusterIP"] != "None" {
			for _, allocated := range []string{"clusterIP", "clusterIPs", "healthCheckNodePort"} {
				delete(spec, allocated)
			}
			for _, port := range spec["ports"].([]any) {
				delete(port.(map[string]any), "nodePort")
			}
		}
		found[o.Get("[kind,metadata.namespace,metadata.name]").Raw] = fields
	}
	if len(found) < 200 {
		t.Fatalf("%s has only %d objects", c.Context, len(found))
	}
	return found
}

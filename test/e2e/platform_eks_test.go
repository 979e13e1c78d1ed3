package e2e

import (
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/ekstest"
	"davit.dev/davit/test/lab/labtest"
)

func targetGroupBinding(metadata, arn string) string {
	return document("elbv2.k8s.aws/v1beta1", "TargetGroupBinding", metadata, "spec: {targetGroupARN: "+arn+", serviceRef: {name: edge, port: 80}}")
}

func TestAppOfEKS(t *testing.T) {
	t.Parallel()
	var account ekstest.Account
	blue, green, plain := labtest.Private(t), labtest.Private(t), labtest.APIServer(t)
	account.Install(t, blue)
	account.Install(t, green)
	p := &trip{davit: newDavit(t).withQuickKey(), from: blue, ns: blue.Namespace(t)}
	p.source(
		`{apiVersion: v1, kind: Service, metadata: {name: edge}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`,
		`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front, finalizers: [ingress.k8s.aws/resources]}, spec: {rules: [{host: shop.example.com}]}}`,
		targetGroupBinding("k8s-edge, labels: {service.k8s.aws/stack-name: edge}", "generated"),
		targetGroupBinding("own, annotations: {elbv2.k8s.aws/checkpoint: done}", "own"),
	)
	p.backUp()
	to := func(t *testing.T, c *labtest.Cluster) *trip { return &trip{p.in(t), blue, c, p.ns} }
	wantTraffic := func(t *testing.T, arn string, c *labtest.Cluster) {
		t.Helper()
		if got := account.Targets(arn); got != c.Context {
			t.Errorf("the target group %s leads to %q, want %s", arn, got, c.Context)
		}
	}

	t.Run("elsewhere it gets an address, and can be deleted", func(t *testing.T) {
		p := to(t, plain)
		plain.DeleteLater(t, "namespace/"+p.ns)
		p.restore().wantCode(0).wantFinding(report.LeftToPlatform, report.Note).wantFinding(report.LeftToPlatform, report.Warning)
		p.want("service/edge", "spec.type", "LoadBalancer", "spec.loadBalancerClass", "", "metadata.finalizers", "")
		p.want("ingress/front", "metadata.name", "front", "metadata.finalizers", "")
		p.want("crd/targetgroupbindings.elbv2.k8s.aws", "kind", "")
		p.wantNoWrites("--existing-resource-policy=update")
	})

	t.Run("a clone binds nothing, and the original comes back", func(t *testing.T) {
		p := to(t, blue)
		p.restore("--namespace-mappings=NS:NS-copy").wantQuiet().wantFinding(report.BindingHeld, report.Note)
		p.want("-n NS-copy targetgroupbindings", "items.0", "")
		p.kubectl(blue, "delete targetgroupbinding/own")
		p.restore().wantQuiet()
		wantTraffic(t, "own", blue)
		p.want("targetgroupbinding/own", "metadata.annotations", "")
	})

	t.Run("a rehearsal leaves production its load balancer, and a recovery takes it", func(t *testing.T) {
		p := to(t, green)
		p.restore().wantCode(3).wantFinding(report.BindingHeld, report.Gap)
		p.want("service/edge", "spec.loadBalancerClass", ekstest.Class)
		wantTraffic(t, "generated", blue)
		wantTraffic(t, "own", blue)

		p.kubectl(green, "label service/edge drift=yes")
		p.restore("--activate=bindings", "--existing-resource-policy=update").wantCode(0).wantFinding(report.BindingShared, report.Warning)
		p.want("service/edge", "metadata.labels", "", "spec.loadBalancerClass", ekstest.Class, "metadata.finalizers.#", "1")
		wantTraffic(t, "generated", blue)
		wantTraffic(t, "own", green)
		p.wantNoWrites("--existing-resource-policy=update").wantQuiet()
	})

	t.Run("a cutover takes it only if allowed, and a rollback lets go", func(t *testing.T) {
		p := &trip{p.in(t), blue, green, blue.Namespace(t)}
		// Only the destination knows that the ConfigMap is a binding.
		green.Kubectl(t, "create", "--filename", "../../deploy/chart/crds/davit.dev_platforms.yaml")
		green.WaitServed(t, "crd/platforms.davit.dev")
		green.Apply(t, "", document("davit.dev/v1alpha1", "Platform", "queues", "spec: {rules: [{kinds: [ConfigMap], hold: [data.queue]}]}"))
		p.source(targetGroupBinding("own", "moving"), document("v1", "ConfigMap", "consumer", "data: {queue: orders}"))
		p.migrate("stage", "-n", p.ns).wantCode(3).wantFinding(report.BindingShared, report.Gap)
		p.migrate("cutover").wantCode(2)
		wantTraffic(t, "moving", blue)
		p.migrate("cutover", "--allow", string(report.BindingShared)).wantCode(0)
		p.want("configmap/consumer", "data.queue", "orders")
		wantTraffic(t, "moving", green)
		p.migrate("rollback", "--force").wantCode(0)
		p.want("targetgroupbinding/own", "kind", "")
		p.want("configmap/consumer", "kind", "")
	})
}

// migrate runs a step of the migration of a trip whose app has no volumes.
func (p *trip) migrate(step string, flags ...string) *result {
	p.t.Helper()
	return p.run(append([]string{
		"migrate", step, "move", "--from-context", p.from.Context, "--to-context", p.to.Context, "--record-namespace", p.ns, "--yes", "-o", "json",
	}, flags...)...)
}

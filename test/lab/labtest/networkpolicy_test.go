package labtest

import (
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/test/lab/firewall"
)

func TestNetworkPoliciesAreEnforced(t *testing.T) {
	t.Parallel()
	c, _ := Clusters(t)
	if given != nil {
		t.Skip("this tests the lab's own firewall")
	}
	shop, ops := c.Namespace(t), c.Namespace(t)
	c.Apply(t, shop, pod("db", "nodeName: c1-a", "")+pod("web", "nodeName: c1-a", "")+`
---
{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {selector: {app: db}, ports: [{port: 8080}]}}`)
	c.Apply(t, ops, pod("probe", "nodeName: c1-b", ""))
	c.WaitReady(t, shop, "pod/db", "pod/web")
	c.WaitReady(t, ops, "pod/probe")
	db := c.Kubectl(t, "get", "-n", shop, "service/db", "-o", "jsonpath={.spec.clusterIP}")
	probe := c.Kubectl(t, "get", "-n", ops, "pod/probe", "-o", "jsonpath={.status.podIP}")

	want := func(paths string) {
		t.Helper()
		Eventually(t, func() error {
			var open []string
			for _, path := range [][4]string{{"web>db", shop, "web", db}, {"probe>db", ops, "probe", db}, {"web>probe", shop, "web", probe}} {
				if c.Exec(t, path[1], path[2], "nc -w 1 "+path[3]+" 8080 </dev/null || echo shut") == "" {
					open = append(open, path[0])
				}
			}
			if got := strings.Join(open, " "); got != paths {
				return fmt.Errorf("open: %q, want %q", got, paths)
			}
			return nil
		})
	}
	policy := func(spec string) {
		c.Apply(t, shop, "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: p}, spec: {podSelector: {}, policyTypes: [Ingress, Egress], "+spec+"}}")
	}
	policy("ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: 8080}]}], " +
		"egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [" + probe + "/32]}}]}]")
	want("web>db")
	policy("ingress: [{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + ops + "}}}]}, {ports: [{port: 9}]}], egress: [{}]")
	want("probe>db web>probe")
	c.Kubectl(t, "label", "namespace", shop, firewall.IgnoreLabel+"=true")
	want("web>db probe>db web>probe")
}

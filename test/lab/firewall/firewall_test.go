package firewall

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const pods = `
Namespaces: [{metadata: {name: shop}}, {metadata: {name: ops, labels: {team: ops}}}]
Pods:
- {metadata: {name: db, namespace: shop, labels: {app: db}}, status: {podIP: 10.0.0.1},
   spec: {nodeName: a, containers: [{ports: [{name: sql, containerPort: 5432}]}]}}
- {metadata: {name: web, namespace: shop, labels: {app: web}}, spec: {nodeName: a}, status: {podIP: 10.0.0.2}}
- {metadata: {name: new, namespace: shop, labels: {app: new}}, spec: {nodeName: a}}
- {metadata: {name: done, namespace: shop, labels: {app: web}}, spec: {nodeName: a}, status: {podIP: 10.0.0.3, phase: Succeeded}}
- {metadata: {name: probe, namespace: ops, labels: {app: web}}, spec: {nodeName: b}, status: {podIP: 10.0.1.1}}
`

func TestRules(t *testing.T) {
	const (
		db        = "podSelector: {matchLabels: {app: db}}, policyTypes: [Ingress]"
		intoDB    = "-A LAB-INGRESS --dst 10.0.0.1 "
		dbIsShut  = intoDB + "--src 10.0.0.1 -j RETURN\n" + intoDB + "-j DROP\n"
		outOfWeb  = "-A LAB-EGRESS --src 10.0.0.2 "
		webIsShut = outOfWeb + "--dst 10.0.0.2 -j RETURN\n" + outOfWeb + "-j DROP\n"
	)
	for name, c := range map[string]struct{ spec, more, want string }{
		"no rule": {spec: db, want: dbIsShut},
		"pods of the same namespace": {
			spec: db + ", ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: sql}, {port: other}]}]",
			want: intoDB + "--src 10.0.0.2 -p tcp --dport 5432 -j RETURN\n" + dbIsShut,
		},
		"another namespace": {
			spec: db + ", ingress: [{from: [{namespaceSelector: {matchLabels: {team: ops}}}], ports: [{protocol: UDP, port: 1, endPort: 9}]}]",
			want: intoDB + "--src 10.0.1.1 -p udp --dport 1:9 -j RETURN\n" + dbIsShut,
		},
		"a selector that finds nobody": {spec: db + ", ingress: [{from: [{podSelector: {matchLabels: {app: none}}}]}]", want: dbIsShut},
		"blocks": {
			spec: db + `, ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/23]}}, {ipBlock: {cidr: "::/0"}}]}]`,
			want: intoDB + "--src 10.0.0.0/8 -m iprange ! --src-range 10.1.0.0-10.1.1.255 -j RETURN\n" + dbIsShut,
		},
		"out to a named port": {
			spec: "podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: [{ports: [{port: sql}]}]",
			want: outOfWeb + "--dst 10.0.0.1 -p tcp --dport 5432 -j RETURN\n" + webIsShut,
		},
		"a pod with no address yet": {
			spec: "podSelector: {matchLabels: {app: new}}, policyTypes: [Egress]",
			want: "-A LAB-EGRESS --src 10.0.0.1 -j RETURN\n-A LAB-EGRESS --src 10.0.0.2 -j RETURN\n-A LAB-EGRESS --src 10.0.0.0/24 -j DROP\n",
		},
		"a node that ignores policies": {spec: db, more: `Nodes: [{metadata: {name: a, labels: {` + IgnoreLabel + `: "true"}}}]`},
	} {
		var cluster Cluster
		if err := yaml.Unmarshal([]byte(pods+"Policies: [{metadata: {namespace: shop}, spec: {"+c.spec+"}}]\n"+c.more), &cluster); err != nil {
			t.Fatal(err)
		}
		rules, err := cluster.Rules(Node{Name: "a", Pods: "10.0.0.0/24"})
		if got := strings.TrimSuffix(strings.TrimPrefix(rules, header), "COMMIT\n"); err != nil || got != c.want {
			t.Errorf("%s: got %v\n%swant\n%s", name, err, got, c.want)
		}
	}
}

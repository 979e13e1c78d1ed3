package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

const (
	batchPod = `spec: {restartPolicy: Never, containers: [{name: work, image: work}]}`
	outgoing = `
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {tls: [{hosts: [shop.example.com]}], rules: [{host: shop.example.com}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: rest}, spec: {defaultBackend: {service: {name: edge, port: {number: 80}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: admin}, spec: {rules: [{host: admin.example.com}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: edge, annotations: {external-dns.alpha.kubernetes.io/hostname: edge.example.com}},
  spec: {ports: [{port: 80}], externalIPs: [192.0.2.40]}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: mail}, spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: {` + batchPod + `}}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: charge}, spec: {template: {
  metadata: {annotations: {post.hook.restore.velero.io/command: '["true"]'}}, ` + batchPod + `}}}`
)

func TestCloneIsInertUntilItIsReleased(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	p.shared("namespace/NS-copy")
	p.source(outgoing)
	p.backUp()
	clone := []string{"--namespace-mappings=NS:NS-copy", "--patch", p.file(`{target: {name: admin}, patch: {spec: {rules: [{host: admin.test}]}}}`)}
	with := func(flags ...string) []string { return slices.Concat(clone, flags) }

	p.restore(with("--activate=job")...).wantCode(2)
	p.restore(with("--dry-run")...).wantQuiet().
		wantFinding(report.HostsHeld, report.Note).wantFinding(report.AddressesHeld, report.Note).wantFinding(report.JobHeld, report.Note)
	p.restore(with("--wait")...).wantQuiet()
	p.want("-n NS-copy ingress/front", "spec.rules.0.host", "shop.example.com.NS-copy.invalid", "spec.tls.0.hosts.0", "shop.example.com.NS-copy.invalid")
	p.want("-n NS-copy ingress/rest", "spec", `{"rules":[{"host":"NS-copy.invalid"}]}`)
	p.want("-n NS-copy ingress/admin", "spec.rules.0.host", "admin.test")
	p.want("-n NS-copy service/edge", "spec.externalIPs", "", "metadata.annotations.external-dns*", "")
	p.want("-n NS-copy cronjob/mail", "spec.suspend", "true")
	p.want("-n NS-copy job/charge", "spec.suspend", "true")
	p.wantNoWrites(clone...).wantQuiet()
	p.ok("backup", "create", "of-clone", "-n", p.ns+"-copy", "--context", c.Context)

	p.restore(with("--activate=addresses")...).wantQuiet()
	p.kubectl(c, "-n NS-copy patch cronjob/mail -p", `{"spec": {"suspend": false}}`)
	p.kubectl(c, "-n NS-copy patch ingress/front -p", `{"spec": {"rules": [{"host": "staging.example.com"}]}}`)
	p.wantNoWrites(with("--existing-resource-policy=update")...).wantQuiet()
	p.want("-n NS-copy service/edge", "spec.externalIPs.0", "192.0.2.40", "metadata.annotations.external-dns*", "")

	p.restore(with("--activate=hosts")...).wantQuiet().wantFinding(report.HostsShared, report.Note)
	p.want("-n NS-copy ingress/rest", "spec.defaultBackend.service.name", "edge", "spec.rules", "")
	p.want("-n NS-copy job/charge", "spec.suspend", "true")

	p.kubectl(c, "delete ingress/front service/edge cronjob/mail")
	p.ok("restore", "create", "--from-backup", "of-clone", "--namespace-mappings", p.expand("NS-copy:NS"),
		"--include-names", "front,edge,mail", "--context", c.Context, "-o", "json").wantQuiet()
	p.want("ingress/front", "spec.rules.0.host", "shop.example.com", "metadata.annotations.davit*", "")
	p.want("service/edge", "spec.externalIPs.0", "192.0.2.40")
	p.want("cronjob/mail", "spec.suspend", "false")
}

// sprawlingChart has objects in its own namespace, in another, and in none.
const sprawlingChart = `
{apiVersion: v1, kind: Namespace, metadata: {name: "{{ .Release.Namespace }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: "{{ .Release.Namespace }}"}, data: {v: "{{ .Values.v }}"}}
{{- if .Values.shared }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: "{{ .Values.shared }}"}, data: {v: "{{ .Values.v }}"}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS, labels: {v: "{{ .Values.v }}"}}}
---
{apiVersion: v1, kind: ConfigMap, data: {by: "{{ .Values.v }}"},
  metadata: {name: hook, namespace: "{{ .Values.shared }}", annotations: {helm.sh/hook: "post-install,post-upgrade,pre-rollback,pre-delete"}}}
{{- end }}
`

// helmWithChart writes the folder "chart", and returns a function that runs helm beside it.
func helmWithChart(t *testing.T, p *trip, templates, values string) func(args string) {
	if err := os.MkdirAll(filepath.Join(p.Home, "chart", "templates"), 0o700); err != nil {
		t.Fatal(err)
	}
	p.withFile("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}").withFile("chart/values.yaml", p.expand(values)).
		withFile("chart/templates/all.yaml", p.expand(templates))
	return func(args string) {
		t.Helper()
		command := exec.Command(need.Program(t, "helm"), append(strings.Fields(p.expand(args)), "--kubeconfig", p.from.Kubeconfig)...)
		command.Dir, command.Env = p.Home, []string{"HOME=" + p.Home}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("helm %s: %v\n%s", args, err, out)
		}
	}
}

const activeChart = `
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {rules: [{host: "{{ .Values.host }}"}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: edge}, spec: {ports: [{port: 80}], externalIPs: {{ toJson .Values.ips }} }}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: mail}, spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: {` + batchPod + `}}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: bill},
  spec: {suspend: {{ .Values.bill.suspend }}, schedule: "0 0 30 2 *", jobTemplate: {spec: {template: {` + batchPod + `}}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: refund, annotations: {helm.sh/hook: "pre-rollback,pre-delete"}}, spec: {template: {` + batchPod + `}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: near, namespace: "{{ .Values.home }}", annotations: {helm.sh/hook: pre-upgrade}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: far, namespace: "{{ .Values.far }}", annotations: {helm.sh/hook: pre-upgrade}}}
`

func TestClonedReleaseStaysInertUnderHelm(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	for _, serverSide := range []string{"true", "false"} {
		t.Run("server-side="+serverSide, func(t *testing.T) {
			c := labtest.APIServer(t)
			p, far := newTrip(t, c, c), c.Namespace(t)
			p.shared("namespace/NS-copy")
			helm := helmWithChart(t, p, activeChart, "{host: old.example.com, ips: [192.0.2.41], bill: {suspend: false}, home: NS, far: "+far+"}")
			helm("install shop chart -n NS --server-side=" + serverSide)
			helm("upgrade shop chart -n NS --set host=new.example.com")
			p.backUp()
			hooks := func() string {
				const uid = " -o=jsonpath={.metadata.uid}"
				return p.kubectl(c, "get configmap/near"+uid) + p.kubectl(c, "-n "+far+" get configmap/far"+uid)
			}
			before := hooks()

			const clone = "--namespace-mappings=NS:NS-copy"
			p.restore(clone).wantQuiet().wantFinding(report.ReleaseHeld, report.Note)
			p.wantNoWrites(clone).wantQuiet()
			p.restore(clone, "--activate=hosts", "--dry-run").wantQuiet()
			for _, step := range []struct{ command, host string }{
				{"upgrade shop chart", "new"}, {"rollback shop 1", "old"}, {"upgrade shop chart --reuse-values", "old"}, {"rollback shop 2", "new"},
			} {
				helm(step.command + " -n NS-copy --timeout 30s")
				p.want("-n NS-copy ingress/front", "spec.rules.0.host", step.host+".example.com.NS-copy.invalid")
				p.want("-n NS-copy service/edge", "spec.externalIPs", "")
				p.want("-n NS-copy cronjobs", "items.#.spec.suspend", "[true,true]")
			}
			p.want("-n NS-copy job/refund", "metadata.name", "")
			if after := hooks(); after != before {
				t.Errorf("the original's hooks were %s, and are %s", before, after)
			}
		})
	}
}

func TestClonedReleaseOwnsNothingOfTheOriginals(t *testing.T) {
	c := labtest.APIServer(t)
	p, far := newTrip(t, c, c), c.Namespace(t)
	p.shared("namespace/NS-copy clusterrole/NS")
	helm := helmWithChart(t, p, sprawlingChart, "")
	originals := func() string {
		const versions = " -o=jsonpath={range.items[*]}{.metadata.uid}/{.metadata.resourceVersion},{end}"
		return p.kubectl(c, "get namespace/NS clusterrole/NS configmap/own"+versions) + p.kubectl(c, "-n "+far+" get configmap/far configmap/hook"+versions)
	}
	helm("install shop chart -n NS --take-ownership --set v=one,shared=" + far)
	helm("upgrade shop chart -n NS --set v=two,shared=" + far)
	p.backUp("--include-namespaces", far)
	before := originals()

	clone := []string{"--namespace-mappings=NS:NS-copy", "--existing-resource-policy=update"}
	p.restore(clone...).wantQuiet()
	p.wantNoWrites(clone...)
	helm("rollback shop 1 -n NS-copy")
	p.want("-n NS-copy configmap/own", "data.v", "one")
	helm("upgrade shop chart -n NS-copy --set v=three")
	helm("rollback shop 2 -n NS-copy")
	p.want("-n NS-copy configmap/own", "data.v", "two")
	helm("uninstall shop -n NS-copy")
	p.want("-n NS-copy configmap/own", "data.v", "")
	if after := originals(); after != before {
		t.Errorf("the original's objects were %s, and are %s", before, after)
	}
}

func TestCloneGetsNoRecordThatOwnsTheOriginal(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	a, clone := newSyncedApp(t, c), c.Namespace(t)
	a.inventory = a.namespace
	a.write("app.yaml", configMap("settings", "")).sync().wantQuiet()
	a.ok("backup", "create", "b", "-n", a.namespace, "--include-resources", "configmaps,secrets", "--context", c.Context)
	a.ok("restore", "create", "--from-backup", "b", "--namespace-mappings", a.namespace+":"+clone, "--context", c.Context, "-o", "json").wantQuiet()
	a.inventory = clone
	a.remove().wantCode(2)
	a.sync("-n", clone, "--adopt", "--prune").wantQuiet()
	a.wantLive("configmaps", "settings")
}

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

const dbStatefulSet = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}},
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`

func job(name, more string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}, %s}}`, name, more)
}

func TestRestoreKeepsOwnersAndDoublesNothing(t *testing.T) {
	p := objectTrip(t)
	p.source(dbStatefulSet, claimOfClass("data-db-0", "", "selector: {matchLabels: {volume: none}}"), webDeployment, webService, configMap("notes", ""),
		job("finished", "completions: 0"), job("running", ""),
		`{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: app, image: app}]}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}`)
	p.own("statefulset/db", "pvc/data-db-0")
	p.own("job/finished", "configmap/notes")
	p.kubectl(p.from, "wait --for=condition=Complete --timeout=3m job/finished")
	p.kubectl(p.from, "wait --for=create --timeout=3m pod -l app=web")
	p.backUp()

	log := p.watchWrites(nil)
	p.restore(log.flags...).wantCode(0).
		wantStep("Job finished", report.Skip, "must not run again").
		wantFinding(report.OwnerLost, report.Note).wantQuiet()
	log.wantOrder(t, "POST persistentvolumeclaims", "POST statefulsets")
	writes := strings.Join(log.all(), ",")
	if strings.Count(writes, "POST pods") != 1 || strings.Count(writes, "POST jobs") != 1 || strings.Contains(writes, "replicasets") || strings.Contains(writes, "endpoint") {
		t.Errorf("want nothing that a controller makes: %s", writes)
	}
	p.want("pvc/data-db-0", "metadata.ownerReferences.0.uid", p.get("statefulset/db").Get("metadata.uid").Str, "metadata.deletionTimestamp", "")
	p.want("configmap/notes", "metadata.name", "notes", "metadata.ownerReferences", "")
	p.want("serviceaccount/default", "imagePullSecrets.0.name", "registry")
	for _, policy := range []string{"none", "update", "replace"} {
		if r := p.wantNoWrites("--existing-resource-policy=" + policy).wantQuiet(); len(r.Report.Findings.With(report.ObjectDiffers)) > 0 {
			t.Errorf("want no difference from %v", r)
		}
	}
}

func TestRestoreKeepsChosenAddressesAndShowsAClash(t *testing.T) {
	p := objectTrip(t)
	// A server allocates ports and addresses above the lowest of their ranges.
	port := fmt.Sprint(30000 + rand.IntN(80))
	freeIP := func(c *labtest.Cluster) string {
		first := c.Kubectl(t, "get", "service/kubernetes", "-n", "default", "-o=jsonpath={.spec.clusterIP}")
		return fmt.Sprint(strings.TrimSuffix(first, "1"), 2+rand.IntN(14))
	}
	from, to := freeIP(p.from), freeIP(p.to)
	p.source(`{apiVersion: v1, kind: Service, metadata: {name: front},
  spec: {type: NodePort, clusterIP: ` + from + `, ports: [{name: chosen, port: 80, nodePort: ` + port + `}, {name: any, port: 81}]}}`)
	p.backUp()
	allocated := p.kubectl(p.from, "get service/front -o=jsonpath={.spec.ports[1].nodePort}")
	p.target(`{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {type: NodePort, ports: [{port: 80, nodePort: ` + allocated + `}]}}`)
	withIP := func(ip string) string {
		return "--patch=" + p.file(`{kind: Service, metadata: {name: front}, spec: {clusterIP: `+ip+`}}`)
	}

	p.restore("--dry-run", withIP("192.0.2.77")).wantCode(3).wantFinding(report.ClusterIPLost, report.Gap)
	p.restore(withIP(to)).wantQuiet()
	p.want("service/front", "spec.ports.0.nodePort", port, "spec.clusterIP", to)
	p.wantNoWrites(withIP(to)).wantQuiet()

	p.to = p.from
	p.restore("--dry-run", "--namespace-mappings=NS:NS-b").wantQuiet().
		wantFinding(report.AddressesHeld, report.Note).wantFinding(report.ClusterIPLost, report.Note)
	p.kubectl(p.to, "delete service/front")
	p.restore().wantQuiet()
	p.want("service/front", "spec.clusterIP", from)

	p.kubectl(p.to, "delete service/front")
	p.kubectl(p.to, "create service nodeport rival --tcp=80 --node-port="+port)
	p.kubectl(p.to, "create service clusterip squatter --tcp=80 --clusterip="+from)
	p.restore().wantCode(3).wantFinding(report.NodePortTaken, report.Gap).wantFinding(report.ClusterIPLost, report.Gap)
	p.want("service/front", "spec.type", "NodePort")
}

func TestToolsKeepManagingTheirFieldsAfterARestore(t *testing.T) {
	p := objectTrip(t)
	p.source(configMap("applied", "keep: a, drop: b"))
	p.kubectl(p.from, "apply -f", p.file(configMap("classic", "keep: a, drop: b")))
	chart := filepath.Join(p.Home, "chart")
	if err := os.MkdirAll(filepath.Join(chart, "templates"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"Chart.yaml":        "{apiVersion: v2, name: shop, version: 1.0.0}",
		"templates/cm.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: charted\n  namespace: {{ .Release.Namespace }}\ndata: {{ toJson .Values.data }}",
	} {
		if err := os.WriteFile(filepath.Join(chart, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	helm := func(c *labtest.Cluster, args ...string) {
		t.Helper()
		command := exec.Command(need.Program(t, "helm"), append(args, "--kubeconfig", c.Kubeconfig)...)
		command.Env = []string{"HOME=" + p.Home}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("helm %v: %v\n%s", args, err, out)
		}
	}
	helm(p.from, "install", "shop", chart, "-n", p.ns, "--set", "data.keep=a,data.drop=b")
	p.backUp()
	p.restore().wantCode(0)

	p.kubectl(p.to, "apply --server-side -f", p.file(configMap("applied", "keep: new")))
	p.kubectl(p.to, "apply -f", p.file(configMap("classic", "keep: new")+" "))
	helm(p.to, "upgrade", "shop", chart, "-n", p.ns, "--set", "data.keep=new")
	for _, name := range []string{"applied", "classic", "charted"} {
		p.want("configmap/"+name, "data", `{"keep":"new"}`)
	}

	p.shared("namespace/NS-clone")
	p.restore("--namespace-mappings=NS:NS-clone").wantCode(0)
	helm(p.to, "upgrade", "shop", chart, "-n", p.ns+"-clone", "--set", "data.keep=clone")
	p.want("configmap/charted", "data", `{"keep":"new"}`)
	p.want("-n NS-clone configmap/charted", "data", `{"keep":"clone"}`)
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

const (
	baselineLevel   = "pod-security.kubernetes.io/enforce=baseline"
	restrictedLevel = "pod-security.kubernetes.io/enforce=restricted"
)

// dataClaim is a claim of 64 MiB, with any further fields of its spec.
func dataClaim(name string, fields ...string) string {
	spec := strings.Join(fields, ", ")
	if !strings.Contains(spec, "accessModes") {
		spec = "accessModes: [ReadWriteOnce], " + spec
	}
	return fmt.Sprintf("\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {resources: {requests: {storage: 64Mi}}, %s}}", name, spec)
}

// dataPod idles with its claims mounted under their names.
type dataPod struct {
	name   string
	claims []string
	// annotations, spec and container are further fields, as YAML.
	annotations, spec, container string
}

func (p dataPod) template() string {
	var volumes, mounts string
	for _, claim := range p.claims {
		volumes += fmt.Sprintf("{name: %s, persistentVolumeClaim: {claimName: %[1]s}},", claim)
		mounts += fmt.Sprintf("{name: %s, mountPath: /%[1]s},", claim)
	}
	return fmt.Sprintf(`metadata: {name: %s, labels: {app: %[1]s}, annotations: {%s}}, spec: {terminationGracePeriodSeconds: 0, volumes: [%s],
  containers: [{name: app, image: "%s", command: [sleep, "3600"], volumeMounts: [%s], %s}], %s}`,
		p.name, p.annotations, volumes, labtest.Busybox, mounts, p.container, p.spec)
}

func (p dataPod) pod() string { return "\n---\n{apiVersion: v1, kind: Pod, " + p.template() + "}" }

func (p dataPod) deployment() string {
	return fmt.Sprintf("\n---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}, template: {%s}}}", p.name, p.template())
}

// shellHook is the annotation of a hook such as "pre.hook.backup".
func shellHook(kind, script string) string {
	return fmt.Sprintf("%s.velero.io/command: %q, ", kind, fmt.Sprintf(`["sh", "-ec", %q]`, script))
}

func transientObjects(t *testing.T, c *labtest.Cluster, ns, kinds string) []string {
	t.Helper()
	return strings.Fields(c.Kubectl(t, "get", "-n", ns, kinds, "-l", "davit.dev/transient=true", "-o=name"))
}

func wantNoMovers(t *testing.T, c *labtest.Cluster, ns string) {
	t.Helper()
	if left := transientObjects(t, c, ns, "pods,pvc"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// claimReport returns a report's account of one claim.
func claimReport(r *result, claim string) report.Volume {
	r.t.Helper()
	for _, v := range r.Report.Volumes {
		if v.Key.Name == claim {
			return v
		}
	}
	r.t.Fatalf("no volume %s in %v", claim, r)
	return report.Volume{}
}

func wantMethods(r *result, methods map[string]string) {
	r.t.Helper()
	for claim, want := range methods {
		if got := claimReport(r, claim); got.Method != want || got.Reason == "" {
			r.t.Errorf("want method %s and a reason, got %+v", want, got)
		}
	}
}

func backUpData(d *davit, c *labtest.Cluster, ns, name string, flags ...string) *result {
	d.t.Helper()
	return d.run(append([]string{"backup", "create", name, "-n", ns, "--context", c.Context, "-o", "json"}, flags...)...)
}

// restoreData restores one namespace as another, which it makes unless it exists.
func restoreData(d *davit, c *labtest.Cluster, name, from, to string, flags ...string) *result {
	d.t.Helper()
	c.DeleteLater(d.t, "namespace/"+to)
	return d.run(append([]string{"restore", "create", "--from-backup", name, "--context", c.Context, "--namespace-mappings", from + ":" + to, "-o", "json"}, flags...)...)
}

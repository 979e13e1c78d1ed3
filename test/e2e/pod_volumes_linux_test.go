package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

const (
	optInWork       = "backup.velero.io/backup-volumes: work,"
	scratchWork     = "emptyDir: {}"
	ephemeralSource = "ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 64Mi}}}}}"
)

// ownPod is a pod with volumes of any sort, each mounted under its name. At its
// start it notes what /work/file holds, as an application would read it.
type ownPod struct {
	name                         string
	volumes                      map[string]string
	annotations, spec, container string
}

func (p ownPod) as(kind string) string {
	var volumes, mounts string
	for name, source := range p.volumes {
		volumes += fmt.Sprintf("{name: %s, %s},", name, source)
		mounts += fmt.Sprintf("{name: %s, mountPath: /%[1]s},", name)
	}
	template := fmt.Sprintf(`metadata: {name: %s, labels: {app: %[1]s}, annotations: {%s}}, spec: {terminationGracePeriodSeconds: 0, volumes: [%s],
  containers: [{name: app, image: "%s", command: [sh, -c, "cat /work/file > /dev/shm/at-start; sleep 3600"], volumeMounts: [%s], %s}], %s}`,
		p.name, p.annotations, volumes, labtest.Busybox, mounts, p.container, p.spec)
	switch kind {
	case "Pod":
		return "{apiVersion: v1, kind: Pod, " + template + "}"
	case "Job":
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {%s}}}", p.name, template)
	}
	return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}}, template: {%s}}}", kind, p.name, template)
}

func wantInPod(t *testing.T, c *labtest.Cluster, ns, pod, script, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(c.Exec(t, ns, pod, script)), " "); got != want {
		t.Errorf("in %s, %q gives %q, want %q", pod, script, got, want)
	}
}

func TestPodsComeBackWithTheirEmptyDirAndEphemeralVolumes(t *testing.T) {
	c1, c2 := labtest.Clusters(t)
	p := newTrip(t, c1, c2)
	p.davit = p.withMovers().withEnv("DAVIT_MOVER_IMAGE_PULL_SECRETS=registry")
	volumes := map[string]string{"work": scratchWork, "cache": ephemeralSource}
	hooks := shellHook("pre.hook.backup", "echo dump > /work/dump") + shellHook("post.hook.backup", "rm /work/dump")
	apps := map[string]string{"Pod": "pod/bare", "Deployment": "deploy/web", "StatefulSet": "sts/db"}
	for kind, app := range apps {
		p.source(ownPod{name: filepath.Base(app), volumes: volumes, annotations: optInWork + hooks}.as(kind))
	}
	for _, app := range apps {
		c1.WaitReady(t, p.ns, app)
		c1.Exec(t, p.ns, app, "echo "+app+" > /work/file; echo cached > /cache/file")
	}
	backUpData(p.davit, c1, p.ns, "earlier").wantQuiet()
	backUpData(p.davit, c1, p.ns, "b").wantQuiet()
	if guests := p.kubectl(c1, "get pod/bare -o=jsonpath={.spec.ephemeralContainers[*].name}"); len(strings.Fields(guests)) != 1 {
		t.Errorf("two backups left the containers %q", guests)
	}
	p.ok("backup", "describe", "b").wantText("bare:work")
	p.ok("backup", "verify", "b")
	out := filepath.Join(p.Home, "out")
	p.ok("backup", "export", "b", "--volume", p.ns+"/bare:work", "--to", out)
	if got, err := os.ReadFile(filepath.Join(out, "file")); string(got) != "pod/bare\n" {
		t.Errorf("exported %q, %v", got, err)
	}

	// The run is killed with its pods made, and their controller not.
	intercept, stalled := stallAt("POST deployments")
	p.start(p.restoreArgs(p.watchWrites(intercept).flags...)...).until(stalled).kill()
	p.restore("--wait").wantQuiet()
	for _, app := range apps {
		wantInPod(t, c2, p.ns, app, "cat /dev/shm/at-start /work/dump /cache/file", app+" dump cached")
	}
	if got := p.kubectl(c2, "get pod/bare -o=jsonpath={.spec.imagePullSecrets[*].name}"); got != "registry" {
		t.Errorf("the pod that pulls the mover's image has the pull secrets %q", got)
	}
	p.restore().wantQuiet()
	c2.Exec(t, p.ns, "pod/bare", "mv /work/dump /dev/shm/dump")
	p.restore("--existing-resource-policy=update").wantCode(3).wantFinding(report.PodVolumeNotRestored, report.Gap)

	// The original pods lack the dump, which the post hook removed.
	p.run("restore", "create", "--from-backup", "b", "--context", c1.Context, "-o", "json").wantCode(3).wantFinding(report.PodVolumeNotRestored, report.Gap)
}

func TestATeamKeepsAnEmptyDirInARestrictedNamespace(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withQuickKey().withMovers(), c.Namespace(t, restrictedLevel)
	team := c.As(t, ns, "team")
	c.Kubectl(t, "create", "rolebinding", "team", "-n", ns, "--clusterrole=admin", "--serviceaccount="+ns+":team")
	c.Apply(t, ns, ownPod{name: "app", volumes: map[string]string{"work": scratchWork}, annotations: optInWork, spec: restrictedPod, container: restrictedContainer}.as("Deployment"))
	c.WaitReady(t, ns, "deploy/app")
	c.Exec(t, ns, "deploy/app", "cd /work; echo kept > file; mkdir sub; ln file sub/link; chmod 640 file")
	backUpData(d, team, ns, "b", "--include-resources=deployments,replicasets,pods").wantQuiet()

	c.Kubectl(t, "delete", "-n", ns, "deploy/app", "--cascade=foreground")
	d.run("restore", "create", "--from-backup", "b", "--context", team.Context, "--wait", "-o", "json").wantQuiet()
	wantInPod(t, c, ns, "deploy/app", "cat /dev/shm/at-start; stat -c '%u %a %h' /work/sub/link", "kept 1000 640 2")
}

func TestAHostPathIsAGapUntilItIsAccepted(t *testing.T) {
	p := objectTrip(t)
	volumes := map[string]string{"work": "hostPath: {path: /srv/books}"}
	p.source(ownPod{name: "app", volumes: volumes}.as("Deployment"), ownPod{name: "agent", volumes: volumes}.as("DaemonSet"))
	r := backUpData(p.davit, p.from, p.ns, "gap").wantCode(3).wantFinding(report.HostPathLeftOut, report.Gap)
	if len(r.Report.Errors) != 1 {
		t.Errorf("want one gap, got %q", r.Report.Errors)
	}
	backUpData(p.davit, p.from, p.ns, "objects", "--snapshot-volumes=false").wantQuiet()
	p.kubectl(p.from, "annotate deploy/app "+report.AllowAnnotation+"="+string(report.HostPathLeftOut))
	backUpData(p.davit, p.from, p.ns, "accepted").wantQuiet()
}

package e2e

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/scctest"
)

// project makes a namespace that is confined as OpenShift's nth, and returns the cluster as its admin sees it.
func project(t *testing.T, c *labtest.Cluster, n int) (namespace string, own *labtest.Cluster) {
	t.Helper()
	namespace = c.Namespace(t)
	scctest.Confine(t, c, namespace, scctest.Nth(n))
	own = c.As(t, namespace, "owner")
	c.Kubectl(t, "create", "-n", namespace, "rolebinding", labtest.Name(t), "--clusterrole=admin", "--serviceaccount="+namespace+":owner")
	return namespace, own
}

const (
	privateFiles = "mkdir -m 700 /data/db; chmod g-s /data/db; echo secret >/data/db/key; chmod 600 /data/db/key"
	// The app's own policy keeps the kubelet from mending what a mover got wrong.
	gentleApp = "securityContext: {fsGroupChangePolicy: OnRootMismatch}"
)

func TestVolumesMoveBetweenOpenShiftProjects(t *testing.T) {
	t.Parallel()
	need.Slow(t, "it takes an app through two backups, three restores and a migration")
	c, other := labtest.Clusters(t)
	d := newDavit(t).withMovers().withQuickKey()
	ns, owner := project(t, c, 1)
	claim := dataClaim("data", "storageClassName: "+c.Class(t, labtest.SnapshotClass))
	c.Apply(t, ns, claim+dataPod{name: "app", claims: []string{"data"}, spec: gentleApp}.deployment())
	c.WaitReady(t, ns, "deploy/app")
	c.Exec(t, ns, "deploy/app", privateFiles)
	// With a root that does not match, even OnRootMismatch would let the kubelet change every file.
	if err := os.Chmod(c.VolumeFolder(t, ns, "data"), 0o755); err != nil {
		t.Fatal(err)
	}
	metadata := func() string {
		return c.Exec(t, ns, "deploy/app", "stat -c '%n %u:%g %a %z' /data /data/db /data/db/key")
	}
	before := metadata()
	const app = "--include-resources=deployments,persistentvolumeclaims"
	backUpData(d, owner, ns, "live", app, "--default-volumes-to-fs-backup").wantCode(0).wantQuiet()
	wantMethods(backUpData(d, c, ns, "snapshot", app).wantCode(0).wantQuiet(), map[string]string{"data": "snapshot"})
	d.ok("restore", "create", "--from-backup", "live", "--context", c.Context, "-o", "json").wantQuiet() // It compares.

	wantUsable := func(ns string, n int) {
		t.Helper()
		other.WaitReady(t, ns, "deploy/app")
		user := strconv.FormatInt(scctest.Nth(n).First, 10)
		wantInPod(t, other, ns, "deploy/app", "id -u; stat -c '%u %a' /data/db/key; echo more >>/data/db/key; touch /data/db/new /data/new; cat /data/db/key",
			fmt.Sprintf("%s %[1]s 600 secret more", user))
	}
	to, newOwner := project(t, other, 2)
	adminsTo, _ := project(t, other, 3)
	restore := func(backup, context, to string) *process {
		return d.start("restore", "create", "--from-backup", backup, "--context", context, "--namespace-mappings", ns+":"+to, "-o", "json")
	}
	for _, p := range []*process{restore("live", newOwner.Context, to), restore("snapshot", other.Context, adminsTo)} {
		p.wait().wantCode(0).wantQuiet().wantFinding(report.OwnersNotRestored, report.Note)
	}
	wantUsable(to, 2)
	wantUsable(adminsTo, 3)

	to, newOwner = project(t, other, 4)
	name := labtest.Name(t)
	migrate := func(step, context string) *result {
		return d.ok(append([]string{
			"migrate", step, name, "--from-context", c.Context, "--to-context", context, "--record-namespace", ns,
			"-n", ns, "--namespace-mappings", ns + ":" + to, app, "-o", "json",
		}, smallMovers()...)...)
	}
	migrate("stage", other.Context).wantFinding(report.OwnersChanged, report.Note)
	if after := metadata(); after != before {
		t.Errorf("readers have changed\n%s\nto\n%s", before, after)
	}
	migrate("cutover", newOwner.Context)
	wantUsable(to, 4)
}

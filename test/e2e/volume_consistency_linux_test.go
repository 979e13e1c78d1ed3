package e2e

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// storedFile reads a file of a claim from the latest backup, with stock restic.
func storedFile(t *testing.T, d *davit, ns, path string) (string, error) {
	t.Helper()
	cmd := repotest.ResticCommand(t, d.Repo, "dump", "latest", "/volumes/"+ns+"/"+path)
	cmd.Env = append(cmd.Env, "RESTIC_PASSWORD="+d.Password)
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

func TestMoverThatCannotStartNamesTheRemedy(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t)
	c.Apply(t, ns, dataClaim("data", "storageClassName: "+c.Class(t, labtest.ImmediateClass)))
	c.VolumeFolder(t, ns, "data")
	c.Kubectl(t, "wait", "-n", ns, "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout="+labtest.Patience.String())
	for name, test := range map[string]struct{ flag, want string }{
		"absent-image":  {"--mover-image=localhost:1/absent", "davit image push"},
		"another-image": {"--mover-image=" + labtest.Busybox, "is davit's image"},
		"invalid-image": {"--mover-image=No/Such:Name:1", "davit image push"},
		"too-large":     {"--mover-cpu-request=9000 --mover-start-timeout=5s", "Insufficient cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backUpData(d.in(t), c, ns, name, strings.Fields(test.flag)...).wantCode(3).wantText(test.want)
		})
	}
	d.run("backup", "create", "x", "-n", ns, "--context", c.Context, "--mover-cpu-limit=lots").wantCode(2).wantText("--mover-cpu-limit")
	d.run("backup", "create", "x", "-n", ns, "--context", c.Context, "--snapshot-volumes=maybe").wantCode(2).wantText("auto, true or false")
	d.run("backup", "create", "x", "-n", ns, "--context", c.Context, "--trust-movers").wantCode(2).wantText("--trust-movers")
}

func TestSnapshotIsCopiedAfterTheHooksHaveLetGo(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t)
	// A class that retains shows that temporary volumes are not.
	class := labtest.Name(t)
	c.DeleteLater(t, "storageclass/"+class)
	driver := c.Kubectl(t, "get", "storageclass", c.Class(t, labtest.SnapshotClass), "-o=jsonpath={.provisioner}")
	c.Apply(t, "", "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: "+class+"}, provisioner: "+driver+", reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}")
	hooks := shellHook("pre.hook.backup", "echo held > /exclusive/state") + shellHook("post.hook.backup", "echo released > /exclusive/state") +
		"backup.velero.io/backup-volumes-excludes: cache"
	c.Apply(t, ns, dataClaim("exclusive", "accessModes: [ReadWriteOncePod]", "storageClassName: "+class)+dataClaim("plain")+dataClaim("cache")+
		dataPod{name: "db", claims: []string{"exclusive", "plain", "cache"}, annotations: hooks}.pod())
	c.WaitReady(t, ns, "pod/db")
	volume := c.Kubectl(t, "get", "-n", ns, "pvc", "exclusive", "-o=jsonpath={.spec.volumeName}")
	c.Kubectl(t, "patch", "pv", volume, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)

	wantMethods(backUpData(d, c, ns, "auto").wantQuiet().wantFinding(report.VolumeLeftOut, report.Note), map[string]string{"exclusive": "snapshot", "plain": "live", "cache": "none"})
	if got, err := storedFile(t, d, ns, "exclusive/state"); got != "held" {
		t.Errorf("got %q, %v", got, err)
	}
	if left := transientObjects(t, c, ns, "pods,pvc,volumesnapshots"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	labtest.Eventually(t, func() error {
		if volumes := c.Kubectl(t, "get", "pv", `-o=jsonpath={.items[?(@.spec.storageClassName=="`+class+`")].metadata.name}`); volumes != volume {
			return errors.New("the class has the volumes " + volumes)
		}
		return nil
	})

	plan := func(flags ...string) *result { return backUpData(d, c, ns, "plan", append(flags, "--dry-run")...) }
	wantMethods(plan("--snapshot-volumes=false").wantCode(0), map[string]string{"exclusive": "none", "plain": "none"})
	if r := plan("--snapshot-volumes"); r.Code == 0 || !strings.Contains(claimReport(r, "plain").Error, "requires a snapshot") {
		t.Errorf("got %v", r)
	}
	r := plan("--snapshot-volumes=false", "--default-volumes-to-fs-backup")
	wantMethods(r, map[string]string{"plain": "live", "cache": "none"})
	if !strings.Contains(claimReport(r, "exclusive").Error, "ReadWriteOncePod") {
		t.Errorf("got %v", r)
	}
}

func TestPostgresStartsWithItsCommittedRowsAfterABackupUnderLoad(t *testing.T) {
	need.Slow(t, "runs PostgreSQL in a pod")
	t.Parallel()
	c1, c2 := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c1.Namespace(t, baselineLevel)
	c1.Apply(t, ns, fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], storageClassName: %s, resources: {requests: {storage: 192Mi}}}
  template:
    metadata: {labels: {app: db}, annotations: {%s}}
    spec:
      terminationGracePeriodSeconds: 0
      securityContext: {runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
      - name: db
        image: %s
        volumeMounts: [{name: data, mountPath: /data}]
        readinessProbe: {exec: {command: [pg_isready]}, periodSeconds: 2, timeoutSeconds: 30}`,
		c1.Class(t, labtest.SnapshotClass), shellHook("pre.hook.backup", "psql -Atc 'select max(n) from rows' > /tmp/committed"), labtest.PostgresImage(t)))
	c1.WaitReady(t, ns, "pod/db-0")
	c1.Exec(t, ns, "db-0", `psql -c 'create table rows (n serial primary key); insert into rows default values'
		(yes 'insert into rows default values; select pg_sleep(0.02);' | psql) < /dev/null > /dev/null 2>&1 &`)
	number := func(c *labtest.Cluster, script string) int {
		t.Helper()
		n, err := strconv.Atoi(strings.TrimSpace(c.Exec(t, ns, "db-0", script)))
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	const countRows = "psql -Atc 'select count(*) from rows'"
	wantMethods(backUpData(d, c1, ns, "loaded").wantCode(0), map[string]string{"data-db-0": "snapshot"})
	committed, later := number(c1, "cat /tmp/committed"), number(c1, countRows)
	c1.Kubectl(t, "delete", "-n", ns, "statefulset/db", "--wait=false")
	restoreData(d, c2, "loaded", ns, ns, "--wait").wantCode(0)
	restored, highest := number(c2, countRows), number(c2, "psql -Atc 'select max(n) from rows'")
	if later <= committed || restored < committed || restored != highest {
		t.Errorf("%d rows were committed before the snapshot and %d after the backup; %d came back, up to number %d", committed, later, restored, highest)
	}
}

package e2e

import (
	"maps"
	"path/filepath"
	"testing"

	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
)

func TestBackupOfAVolume(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newBackupUser(t).withMovers(), c.Namespace(t)
	c.Apply(t, ns, `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 16Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: app, image: `+labtest.Busybox+`, command: [sleep, "3600"], volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]`)
	c.WaitReady(t, ns, "pod/app")
	c.Exec(t, ns, "app", "cd /data; mkdir logs; printf one > logs/a.log; printf two > logs/b.log; head -c 2097152 /dev/urandom > blob")
	create := []string{"backup", "create", "--context", c.Context, "-n", ns, "-o", "json"}

	if planned := d.ok(append(create, "--dry-run")...).Report.Volumes; len(planned) != 1 || planned[0].Method != "live" {
		t.Errorf("the plan has the volumes %+v", planned)
	}
	if taken := d.ok(append(create, "first")...).Report.Volumes; len(taken) != 1 || taken[0].Files != 3 || taken[0].Bytes != 2<<20+6 {
		t.Fatalf("took the volumes %+v", taken)
	}
	d.ok("backup", "describe", "first").wantText(ns+"/data", "2.0 MiB", "live")

	firstSize := bytesUnder(t, d.Repo)
	d.ok(append(create, "unchanged")...)
	if added := bytesUnder(t, d.Repo) - firstSize; added*100 >= firstSize {
		t.Errorf("an unchanged backup added %d bytes to %d", added, firstSize)
	}
	d.ok("backup", "diff", "first", "unchanged")

	c.Exec(t, ns, "app", "printf ONE > /data/logs/a.log")
	d.ok(append(create, "changed")...)
	d.run("backup", "diff", "first", "changed").wantCode(4).wantText("changed logs/a.log")

	d.ok("backup", "export", "first", "--volume", ns+"/data", "--path", "logs", "--to", "files").wantText("2 files")
	if got := repotest.ReadFolder(t, filepath.Join(d.Home, "files")); !maps.Equal(got, repotest.Files{"logs/a.log": "one", "logs/b.log": "two"}) {
		t.Errorf("exported %q", got)
	}
	target := t.TempDir()
	repotest.Restic(t, d.Repo, "check", "--read-data")
	repotest.Restic(t, d.Repo, "restore", "latest", "--target", target)
	if got := repotest.ReadFolder(t, filepath.Join(target, "volumes", ns, "data")); got["logs/a.log"] != "ONE" || got["blob"] != c.Exec(t, ns, "app", "cat /data/blob") {
		t.Errorf("restic restored %d files, with other content", len(got))
	}
}

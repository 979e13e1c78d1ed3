package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// wantNoSnapshotsLeft waits until a namespace has no snapshot of any kind, and no label of a group.
func wantNoSnapshotsLeft(t *testing.T, c *labtest.Cluster, ns string) {
	t.Helper()
	labtest.Eventually(t, func() error {
		left := c.Kubectl(t, "get", "-n", ns, "volumesnapshots,volumegroupsnapshots", "-o=name") +
			c.Kubectl(t, "get", "-n", ns, "pvc", "-l", object.GroupLabel, "-o=name")
		for kind, ref := range map[string]string{"volumesnapshotcontents": "volumeSnapshotRef", "volumegroupsnapshotcontents": "volumeGroupSnapshotRef"} {
			left += c.Kubectl(t, "get", kind, `-o=jsonpath={.items[?(@.spec.`+ref+`.namespace=="`+ns+`")].metadata.name}`)
		}
		if left != "" {
			return errors.New("left behind: " + left)
		}
		return nil
	})
	wantNoMovers(t, c, ns)
}

func (p *process) untilItSays(text string) *process {
	p.t.Helper()
	return p.until(func() error {
		if said := p.stderr.String(); !strings.Contains(said, text) {
			return fmt.Errorf("it has not said %q, but: %s", text, said)
		}
		return nil
	})
}

func TestATeamsDatabaseOnTwoClaimsIsCutAsOneGroup(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t, baselineLevel)
	team := c.As(t, ns, "team")
	for _, role := range []string{"admin", installedRole(t, c, "davit-admin")} {
		c.Kubectl(t, "create", "rolebinding", role, "-n", ns, "--clusterrole="+role, "--serviceaccount="+ns+":team")
	}
	reader := installedRole(t, c, "davit-list-classes")
	c.DeleteLater(t, "clusterrolebinding/"+reader)
	c.Kubectl(t, "create", "clusterrolebinding", reader, "--clusterrole="+reader, "--serviceaccount="+ns+":team")
	class := "storageClassName: " + c.NewClass(t, labtest.ClassSpec{
		Driver: csi.Groups, Behaviour: csi.Behaviour{Topology: csi.NodeLocal, RoundTo: 48 << 20},
	}).Name
	c.Apply(t, ns, dataClaim("data", class)+dataClaim("wal", class)+dataPod{name: "db", claims: []string{"data", "wal"}}.pod())
	c.WaitReady(t, ns, "pod/db")
	keepRunning(t, c, ns, "db", "echo $n 1<> /wal/segment; echo $n 1<> /data/table")
	backUp := func(flags ...string) *result {
		return backUpData(d, team, ns, "b", append(flags, "--include-resources=persistentvolumeclaims", "--include-cluster-resources=false")...)
	}

	backUp("--dry-run").wantCode(0).wantText("cut with wal as one group")
	if r := backUp().wantCode(0); len(r.Report.Findings.With(report.VolumesOutOfStep))+len(r.Report.Findings.With(report.SnapshotNotTaken)) > 0 {
		t.Errorf("got %v", r)
	}
	if wal, table := lastNumber(t, d, ns, "wal/segment"), lastNumber(t, d, ns, "data/table"); wal != table && wal != table+1 {
		t.Errorf("the volumes never held %d and %d at once", wal, table)
	}
	wantNoSnapshotsLeft(t, c, ns)
	if failures := c.Kubectl(t, "get", "-n", ns, "events", "--field-selector=reason=ProvisioningFailed", "-o=jsonpath={.items[*].message}"); failures != "" {
		t.Errorf("a copy was asked for on another node, or too small: %s", failures)
	}

	c.Kubectl(t, "delete", "-n", ns, "rolebinding", "--field-selector", "metadata.name!=admin")
	c.Kubectl(t, "create", "role", "single", "-n", ns, "--verb=create,get,list,patch,delete", "--resource=volumesnapshots")
	c.Kubectl(t, "create", "rolebinding", "single", "-n", ns, "--role=single", "--serviceaccount="+ns+":team")
	if _, err := team.TryKubectl(t, "auth", "can-i", "create", "volumegroupsnapshots"); err != nil { // Unless davit is installed here.
		plan := backUpData(d, team, ns, "plan", "--dry-run", "--include-resources=persistentvolumeclaims", "--include-cluster-resources=false")
		wantMethods(plan.wantQuiet().wantText("checked for a common instant with wal"), map[string]string{"data": "snapshot"})
	}
}

func TestALabelledGroupHasAllItsHooksAroundOneCutAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	need.Slow(t, "it kills a backup, and waits for its leases")
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t, baselineLevel)
	class := c.NewClass(t, labtest.ClassSpec{Driver: csi.Groups})
	retaining := "zz-" + labtest.Name(t) // It comes last, so no other test gets it.
	c.DeleteLater(t, "volumegroupsnapshotclass/"+retaining)
	c.Apply(t, "", "{apiVersion: groupsnapshot.storage.k8s.io/v1, kind: VolumeGroupSnapshotClass, metadata: {name: "+retaining+
		"}, driver: "+csi.Groups.Name()+", deletionPolicy: Retain}")
	for _, name := range []string{"left", "right"} {
		hooks := shellHook("pre.hook.backup", "echo held > /"+name+"/state") + shellHook("post.hook.backup", "echo released > /"+name+"/state")
		c.Apply(t, ns, dataClaim(name, "storageClassName: "+class.Name)+dataPod{name: name, claims: []string{name}, annotations: hooks}.pod())
	}
	c.Kubectl(t, "label", "-n", ns, "pvc", "--all", "velero.io/volume-group=shards")
	c.WaitReady(t, ns, "pod/left")
	c.WaitReady(t, ns, "pod/right")
	d.ok("backup", "create", "objects", "-n", ns, "--context", c.Context, "--snapshot-volumes=false", "--include-resources=persistentvolumeclaims")

	class.Hold(t, csi.Cut)
	d.start("backup", "create", "killed", "-n", ns, "--context", c.Context).untilItSays("Unavailable").kill()
	class.Release(t, csi.Cut)
	labtest.Eventually(t, func() error {
		if members := strings.Fields(c.Kubectl(t, "get", "-n", ns, "volumesnapshots", "-o=name")); len(members) != 2 {
			return fmt.Errorf("the group has the members %v", members)
		}
		return nil
	})
	if labelled := strings.Fields(c.Kubectl(t, "get", "-n", ns, "pvc", "-l", object.GroupLabel, "-o=name")); len(labelled) != 2 {
		t.Fatalf("the killed run has labelled %v", labelled)
	}
	d.ok("backup", "diff", "objects", "--context", c.Context).wantText("No differences")

	c.Kubectl(t, "annotate", "-n", ns, "pvc/right", "velero.io/csi-volume-group-snapshot-class="+retaining)
	backUpData(d, c, ns, "next").wantCode(0).wantQuiet().wantText("as one group of VolumeGroupSnapshotClass " + retaining)
	for _, name := range []string{"left", "right"} {
		if got, err := storedFile(t, d, ns, name+"/state"); got != "held" {
			t.Errorf("%s has %q, %v", name, got, err)
		}
	}
	wantNoSnapshotsLeft(t, c, ns)
	dump := repotest.ResticCommand(t, d.Repo, "dump", "latest", "/")
	dump.Env = append(dump.Env, "RESTIC_PASSWORD="+d.Password)
	stored, err := dump.Output()
	if text := string(stored); err != nil || !strings.Contains(text, "shards") || strings.Contains(text, object.GroupLabel) ||
		strings.Contains(text, `"kind":"VolumeSnapshot"`) {
		t.Errorf("want the claims with no trace of the killed run's group, got %v and %.9000q", err, text)
	}

	c.Kubectl(t, "annotate", "-n", ns, "pods", "--all", "pre.hook.backup.velero.io/command-", "post.hook.backup.velero.io/command-")
	for _, name := range []string{"left", "right"} {
		keepRunning(t, c, ns, name, "echo $n >> /"+name+"/log")
	}
	backUpData(d, c, ns, "live", "--default-volumes-to-fs-backup").wantCode(3).wantFinding(report.VolumesOutOfStep, report.Gap)

	// Its undo backup labels the claims, which the restore must not take for someone's change.
	c.Kubectl(t, "delete", "-n", ns, "pods", "--all")
	d.ok("restore", "create", "--from-backup", "next", "--context", c.Context, "--existing-resource-policy=update", "--include-resources=persistentvolumeclaims")
	wantNoSnapshotsLeft(t, c, ns)
}

func TestASlowSnapshotIsWaitedForAfterThePostHook(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t, baselineLevel)
	class := c.NewClass(t, labtest.ClassSpec{Immediate: true, Behaviour: csi.Behaviour{Topology: csi.NodeLocal, RoundTo: 48 << 20, SnapshotFailures: 2}})
	hooks := shellHook("pre.hook.backup", "echo held > /data/state") + shellHook("post.hook.backup", "echo released > /data/state")
	c.Apply(t, ns, dataClaim("data", "storageClassName: "+class.Name)+dataPod{name: "db", claims: []string{"data"}, annotations: hooks}.pod())
	c.WaitReady(t, ns, "pod/db")

	class.Hold(t, csi.Upload, csi.Clone)
	backup := d.start("backup", "create", "b", "-n", ns, "--context", c.Context).untilItSays("it is cut, and the driver is finishing it")
	if state := c.Exec(t, ns, "db", "cat /data/state"); state != "released\n" {
		t.Errorf("while the snapshot is not ready, the application is %s", state)
	}
	class.Release(t, csi.Upload)
	backup.untilItSays("Aborted")
	class.Release(t, csi.Clone)
	backup.wait().wantCode(0)
	if got, err := storedFile(t, d, ns, "data/state"); got != "held" || strings.Contains(backup.stdout.String()+backup.stderr.String(), "snapshot-not-taken") {
		t.Errorf("got %q, %v from %v", got, err, backup.wait())
	}
	wantNoSnapshotsLeft(t, c, ns)
}

func TestAGroupThatFailsForGoodFallsBackToLiveCopies(t *testing.T) {
	t.Parallel()
	need.Slow(t, "it waits twice for a driver to keep refusing")
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t, baselineLevel)
	class := "storageClassName: " + c.NewClass(t, labtest.ClassSpec{Driver: csi.Groups, Behaviour: csi.Behaviour{RefuseSnapshots: true}}).Name
	c.Apply(t, ns, dataClaim("data", class)+dataClaim("wal", class)+dataPod{name: "db", claims: []string{"data", "wal"}}.pod())
	c.WaitReady(t, ns, "pod/db")
	r := backUpData(d, c, ns, "b").wantCode(0).wantFinding(report.SnapshotNotTaken, report.Warning).wantText("not cut with its group")
	wantMethods(r, map[string]string{"data": "live", "wal": "live"})
	wantNoSnapshotsLeft(t, c, ns)
}

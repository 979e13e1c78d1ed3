package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/doctor"
	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/miniotest"
	"davit.dev/davit/test/lab/need"
)

func doctorArgs(c *labtest.Cluster, ns string, classes ...string) []string {
	args := []string{"doctor", "--context", c.Context, "-n", ns, "--claim-size", "64Mi", "-o", "json"}
	if len(classes) > 0 {
		args = append(args, "--storage-classes", strings.Join(classes, ","))
	}
	return args
}

// wantStates checks some lines of the checklist, and that every finding has a remedy.
func wantStates(r *result, want map[string]doctor.State) *result {
	r.t.Helper()
	var got doctor.Report
	r.decode(&got)
	states := map[string]doctor.State{}
	for _, check := range got.Checks {
		if _, asked := want[check.Name]; asked {
			states[check.Name] = check.State
		}
	}
	if !maps.Equal(states, want) {
		r.t.Errorf("want %v, got %v from %v", want, states, r)
	}
	for _, f := range got.Findings {
		if f.Remedy == "" {
			r.t.Errorf("no remedy for %v", f)
		}
	}
	return r
}

func classOf(t *testing.T, c *labtest.Cluster, fields string) string {
	t.Helper()
	name := labtest.Name(t)
	c.DeleteLater(t, "storageclass/"+name)
	c.Apply(t, "", fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, %s}", name, fields))
	return name
}

func wantNoScratch(t *testing.T, c *labtest.Cluster, ns string) {
	t.Helper()
	if left := transientObjects(t, c, ns, "pods,pvc,volumesnapshots,leases"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	labtest.Eventually(t, func() error {
		left := c.Kubectl(t, "get", "pv", `-o=jsonpath={.items[?(@.spec.claimRef.namespace=="`+ns+`")].metadata.name}`) +
			c.Kubectl(t, "get", "volumesnapshotcontents", `-o=jsonpath={.items[?(@.spec.volumeSnapshotRef.namespace=="`+ns+`")].metadata.name}`)
		if left != "" {
			return errors.New("the namespace has the storage " + left)
		}
		return nil
	})
}

func TestDoctorTriesEachClassAndLeavesNothing(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c.Namespace(t, restrictedLevel)
	slow := c.NewClass(t, labtest.ClassSpec{Retain: true})
	retaining, static, plain := slow.Name, classOf(t, c, "provisioner: kubernetes.io/no-provisioner"), c.Class(t, labtest.SizedClass)

	wantStates(d.ok(append(doctorArgs(c, ns, retaining, static), "--dry-run")...), map[string]doctor.State{
		"rights": doctor.Passed, "store": doctor.Planned, "mover": doctor.Planned, "class " + retaining: doctor.Planned, "class " + static: doctor.Skipped,
	})
	if events := c.Kubectl(t, "get", "events", "-n", ns, "-o=name"); events != "" {
		t.Errorf("a dry run has caused %s", events)
	}

	stuckAt := func(stage csi.Stage, kind, field string) *process {
		slow.Hold(t, stage)
		return d.start(doctorArgs(c, ns, retaining)...).until(func() error {
			if c.Kubectl(t, "get", "-n", ns, kind, "-o=jsonpath={.items[*]."+field+"}") == "" {
				return fmt.Errorf("no %s has %s", kind, field)
			}
			return nil
		})
	}
	// The volume comes only after Ctrl-C, and its class would retain it.
	interrupted := stuckAt(csi.Provision, "pvc", `metadata.annotations.volume\.kubernetes\.io/storage-provisioner`).signal(os.Interrupt)
	slow.Release(t, csi.Provision)
	interrupted.wait().wantCode(1)
	wantNoScratch(t, c, ns)
	stuckAt(csi.Upload, "volumesnapshots", "status.creationTime").kill()
	if slow.Release(t, csi.Upload); len(transientObjects(t, c, ns, "pvc,volumesnapshots")) != 2 {
		t.Error("the kill has not left a claim and a snapshot to sweep")
	}

	tried := d.ok(doctorArgs(c, ns, retaining, static, plain, c.Class(t, labtest.GroupClass))...).wantQuiet().
		wantFinding(report.ClassWithoutSnapshots, report.Note).wantText("and a group snapshot of class " + labtest.GroupClass)
	wantStates(tried, map[string]doctor.State{
		"cluster": doctor.Passed, "rights": doctor.Passed, "store": doctor.Passed, "repository": doctor.Passed, "mover": doctor.Passed,
		"class " + retaining: doctor.Passed, "class " + plain: doctor.Limited, "class " + static: doctor.Skipped,
	})
	wantNoScratch(t, c, ns)
	if _, err := os.Stat(d.Repo); err == nil {
		t.Error("the repository's folder was created")
	}
}

func TestDoctorServesATeamAndNamesEachFault(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t)
	team, viewer := c.As(t, ns, "team"), c.As(t, ns, "viewer")
	c.Kubectl(t, "create", "rolebinding", "team", "-n", ns, "--clusterrole=admin", "--serviceaccount="+ns+":team")
	c.Kubectl(t, "create", "rolebinding", "viewer", "-n", ns, "--clusterrole=view", "--serviceaccount="+ns+":viewer")

	// The role admin lacks the kinds that other tests define.
	wantStates(d.ok("doctor", "--context", team.Context, "-o", "json", "--allow", "rights-missing").wantQuiet().wantText(`"namespace": "`+ns),
		map[string]doctor.State{"repository": doctor.Passed, "mover": doctor.Passed, "classes": doctor.Skipped})

	wrong, plain := d.withEnv("DAVIT_PASSWORD=wrong"), c.Class(t, labtest.ImmediateClass)
	faults := wrong.run(doctorArgs(viewer, ns, plain)...).wantCode(3).
		wantFinding(report.RightsMissing, report.Gap).wantFinding(report.RepositoryUnusable, report.Gap).wantFinding(report.MoverUnusable, report.Gap)
	wantStates(faults, map[string]doctor.State{"rights": doctor.Failed, "store": doctor.Passed, "class " + plain: doctor.Skipped})
	wrong.ok("doctor", "--context", viewer.Context, "--allow", "rights-missing,repository-unusable,mover-unusable").wantText("FAILED", "doctor: Complete")

	d.run(append(doctorArgs(c, ns, plain), "--mover-image", labtest.Busybox)...).wantCode(3).wantFinding(report.MoverUnusable, report.Gap)
	d.run(doctorArgs(c, ns+"-absent")...).wantCode(2)
	d.run(doctorArgs(c, ns, "absent")...).wantCode(2)
	wantNoScratch(t, c, ns)
}

func TestDoctorTellsBrokenClassesFromSoundOnes(t *testing.T) {
	need.Slow(t, "waits out a timeout")
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c.Namespace(t)
	refusing := c.NewClass(t, labtest.ClassSpec{Behaviour: csi.Behaviour{RefuseSnapshots: true}}).Name
	absent, sound := classOf(t, c, "provisioner: example.com/absent"), c.Class(t, labtest.SnapshotClass)
	r := d.run(append(doctorArgs(c, ns, refusing, absent, sound), "--timeout", "4m")...).wantCode(3).
		wantFinding(report.ClassSnapshotFailed, report.Gap).wantFinding(report.ClassUnusable, report.Gap)
	wantStates(r, map[string]doctor.State{"class " + refusing: doctor.Failed, "class " + absent: doctor.Failed, "class " + sound: doctor.Passed})
	r.wantText("class "+absent+": ", "waiting for mover")
	wantNoScratch(t, c, ns)
}

func TestDoctorSparesAVolumeThatWasThere(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c.Namespace(t)
	team, class := c.As(t, ns, "team"), classOf(t, c, "provisioner: "+labtest.Provisioner)
	c.Kubectl(t, "create", "rolebinding", "team", "-n", ns, "--clusterrole=admin", "--serviceaccount="+ns+":team")
	c.Apply(t, ns, dataClaim("data", "storageClassName: "+class))
	letter := filepath.Join(c.VolumeFolder(t, ns, "data"), "letter")
	if err := os.WriteFile(letter, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	// That is how an admin hands a volume on to a new claim.
	volume := c.Kubectl(t, "get", "-n", ns, "pvc", "data", "-o=jsonpath={.spec.volumeName}")
	c.Kubectl(t, "patch", "pv", volume, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	c.Kubectl(t, "delete", "-n", ns, "pvc", "data")
	c.Kubectl(t, "patch", "pv", volume, "-p", `{"spec":{"claimRef":null,"persistentVolumeReclaimPolicy":"Delete"}}`)
	c.Kubectl(t, "wait", "pv/"+volume, "--for=jsonpath={.status.phase}=Available")

	wantStates(d.ok(doctorArgs(c, ns, class)...), map[string]doctor.State{"class " + class: doctor.Skipped})
	d.run(doctorArgs(team, ns, class)...).wantCode(3).wantFinding(report.ClassUnusable, report.Gap).wantFinding(report.ScratchLeftBehind, report.Warning)
	if _, err := os.Stat(letter); err != nil || len(transientObjects(t, c, ns, "pvc")) != 1 {
		t.Errorf("the volume must keep its file, and a claim: %v", err)
	}
}

func TestDoctorHasATrustedMoverOpenTheRepository(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	ns, server := c.Namespace(t), miniotest.Start(t, labtest.HostAddress(t)+":0")
	args := append(doctorArgs(c, ns, classOf(t, c, "provisioner: kubernetes.io/no-provisioner")), "--trust-movers")
	d := newDavit(t).withMovers()
	d.run(args...).wantCode(3).wantFinding(report.StoreUnusable, report.Gap)
	d = d.withEnv(append(server.Env(), "DAVIT_REPO="+server.Location("backups"))...)
	d.ok("repo", "init")
	wantStates(d.ok(args...).wantQuiet(), map[string]doctor.State{"store": doctor.Passed, "repository": doctor.Passed, "mover": doctor.Passed})
}

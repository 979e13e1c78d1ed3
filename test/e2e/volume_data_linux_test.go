package e2e

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/mover/movertest"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

func TestRunningAppMovesToAnotherClusterWithAllItsData(t *testing.T) {
	t.Parallel()
	c1, c2 := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c1.Namespace(t, baselineLevel)
	nodes := strings.Fields(c1.Kubectl(t, "get", "nodes", "-o=jsonpath={.items[*].metadata.name}"))
	c1.Apply(t, ns, dataClaim("files")+dataClaim("empty")+dataClaim("unbound")+
		dataClaim("unmounted", "storageClassName: "+c1.Class(t, labtest.ImmediateClass))+
		dataPod{name: "web", claims: []string{"files", "empty"}}.deployment())
	c1.WaitReady(t, ns, "deploy/web")
	files, unmounted := c1.VolumeFolder(t, ns, "files"), c1.VolumeFolder(t, ns, "unmounted")
	movertest.Fill(t, files)
	movertest.FillAsRoot(t, files)
	movertest.Write(t, unmounted, "archive", movertest.Noise(1, 100_000))
	want := movertest.Describe(t, files)

	plan := backUpData(d, c1, ns, "first", "--dry-run").wantCode(0)
	node := c1.Kubectl(t, "get", "-n", ns, "pods", "-o=jsonpath={.items[0].spec.nodeName}")
	if reason := claimReport(plan, "files").Reason; !strings.Contains(reason, "as root on node "+node) {
		t.Errorf("the plan for a claim on %s of %v: %s", node, nodes, reason)
	}
	first := backUpData(d, c1, ns, "first").wantCode(0)
	wantMethods(first, map[string]string{"files": "live", "empty": "live", "unmounted": "live", "unbound": "none"})
	if v := claimReport(first, "unmounted"); v.Files != 1 || v.Bytes != 100_000 {
		t.Errorf("got %+v", v)
	}
	wantNoMovers(t, c1, ns)
	movertest.Same(t, want, files)

	restored := restoreData(d, c2, "first", ns, ns, "--wait").wantCode(0)
	if got, want := claimReport(restored, "files"), claimReport(first, "files"); got.Files != want.Files || got.Bytes != want.Bytes {
		t.Errorf("restored %+v of %+v", got, want)
	}
	wantNoMovers(t, c2, ns)
	movertest.Same(t, want, c2.VolumeFolder(t, ns, "files"))
	movertest.Same(t, movertest.Describe(t, unmounted), c2.VolumeFolder(t, ns, "unmounted"))
	if size := movertest.Allocated(t, c2.VolumeFolder(t, ns, "files")+"/sparse"); size > 1<<20 {
		t.Errorf("the sparse file takes %d bytes", size)
	}
	if got := c2.Exec(t, ns, "deploy/web", "cat /files/private/secret; ls -A /empty"); got != "of another user" {
		t.Errorf("the app sees %q", got)
	}

	t.Run("an unchanged backup adds under one percent", func(t *testing.T) {
		var before, after struct{ AddedBytes int64 }
		first.decode(&before)
		backUpData(d.in(t), c1, ns, "second").wantCode(0).decode(&after)
		if before.AddedBytes == 0 || after.AddedBytes*100 > before.AddedBytes {
			t.Errorf("it added %d bytes to %d", after.AddedBytes, before.AddedBytes)
		}
	})
	t.Run("an existing claim that is empty under a running pod is never left so in silence", func(t *testing.T) {
		c2.Exec(t, ns, "deploy/web", "rm -rf /files/* /files/.[!.]*")
		if r := restoreData(d.in(t), c2, "first", ns, ns); r.Code == 0 {
			t.Errorf("the data was not restored by %v", r)
		}
		restoreData(d.in(t), c2, "first", ns, ns, "--existing-resource-policy", "update", "--wait").wantCode(0)
		movertest.Same(t, want, c2.VolumeFolder(t, ns, "files"))
	})
	t.Run("a deleted claim that its pod keeps alive is not let go", func(t *testing.T) {
		c1.Kubectl(t, "delete", "-n", ns, "pvc/files", "--wait=false")
		restoreData(d.in(t), c1, "first", ns, ns, "--dry-run").wantCode(2).wantText("its data goes once the restore stops its pods")
	})
}

const (
	restrictedPod       = "securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},"
	restrictedContainer = "securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}},"
	tightQuota          = `
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {pods: "2", limits.cpu: "2", limits.memory: 400Mi, requests.cpu: 100m}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: tight}, spec: {limits: [{type: Container, max: {memory: 256Mi}, default: {cpu: 500m, memory: 16Mi}, defaultRequest: {cpu: 1m}}]}}`
)

func TestMoversMeetTheRestrictedLevelAndAQuotaAsTheWorkloadsUser(t *testing.T) {
	t.Parallel()
	c1, c2 := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c1.Namespace(t, restrictedLevel)
	c1.Apply(t, ns, tightQuota+dataClaim("data")+dataClaim("logs")+
		dataPod{name: "db", claims: []string{"data", "logs"}, spec: restrictedPod, container: restrictedContainer}.deployment())
	c1.WaitReady(t, ns, "deploy/db")
	data := c1.VolumeFolder(t, ns, "data")
	// An fsGroup on the mover would change both the group and the modes of these.
	movertest.Fill(t, data)
	movertest.Chown(t, data, 1000, 3000)
	want := movertest.Describe(t, data)
	backUpData(d, c1, ns, "whole").wantCode(0)
	movertest.Same(t, want, data)
	// Without the workload, whose own fsGroup would change them too.
	restoreData(d, c2, "whole", ns, ns, "--exclude-resources", "deployments,replicasets,pods").wantCode(0)
	movertest.Same(t, want, c2.VolumeFolder(t, ns, "data"))

	movertest.Write(t, data, "private/file", []byte("of another user"))
	movertest.Must(t, os.Chown(data+"/private", 4000, 4000), os.Chmod(data+"/private", 0o700), os.Chown(data+"/private/file", 4000, 4000))
	t.Run("a folder that the mover cannot read is a failure with its path and a remedy", func(t *testing.T) {
		r := backUpData(d.in(t), c1, ns, "partial", "--mover-run-as-root").wantCode(3).wantFinding(report.MoverNotRoot, report.Warning)
		v := claimReport(r, "data")
		if !strings.Contains(v.Error, `"private" cannot be read`) || !strings.Contains(v.Error, "--mover-supplemental-groups") || !strings.HasPrefix(v.Mover, ns+"/davit-") {
			t.Errorf("got %+v", v)
		}
		if v := claimReport(r, "logs"); v.Error != "" {
			t.Errorf("an empty volume failed: %+v", v)
		}
		wantNoMovers(t, c1, ns)
	})
	t.Run("refused ownership is a gap unless the user chose an owner", func(t *testing.T) {
		movertest.Must(t, os.Chmod(data+"/private", 0o750))
		backUpData(d.in(t), c1, ns, "mixed", "--mover-supplemental-groups", "4000").wantCode(0)
		claims := []string{"--include-resources", "persistentvolumeclaims"}
		lacking := labtest.Name(t)
		restoreData(d.in(t), c2, "mixed", ns, lacking, claims...).wantCode(3).wantFinding(report.OwnersNotRestored, report.Gap)
		restoreData(d.in(t), c2, "mixed", ns, lacking, claims...).wantText("lacks metadata that an earlier restore could not set")
		restoreData(d.in(t), c2, "mixed", ns, labtest.Name(t), append(claims, "--mover-run-as-user", "0")...).
			wantCode(3).wantFinding(report.OwnersNotRestored, report.Gap)
		to := labtest.Name(t)
		restoreData(d.in(t), c2, "mixed", ns, to, append(claims, "--mover-run-as-user", "1234")...).
			wantCode(0).wantFinding(report.OwnersNotRestored, report.Note)
		if got := movertest.Describe(t, c2.VolumeFolder(t, to, "data"))["private/file"]; !strings.Contains(got, " 1234:4000 ") {
			t.Errorf("got %s", got)
		}
	})
}

func TestVolumesLandWhereTheirPodCanRunAndRestoreHooksRun(t *testing.T) {
	t.Parallel()
	c1, _ := labtest.Clusters(t)
	d, ns, clone := newDavit(t).withMovers(), c1.Namespace(t), labtest.Name(t)
	nodes := strings.Fields(c1.Kubectl(t, "get", "nodes", "-o=jsonpath={.items[*].metadata.name}"))
	// The pod's affinity is to its own kind, of which the clone has none while it is filled.
	affinity := `affinity: {
  nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [` + nodes[len(nodes)-1] + `]}]}]}},
  podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: app}}}]}},`
	hooks := shellHook("init.hook.restore", "cp /a/file /b/seen-by-init") + "init.hook.restore.velero.io/container-image: unmapped.invalid/hook, " +
		shellHook("post.hook.restore", "cp /b/seen-by-init /b/seen-by-post") + "post.hook.restore.velero.io/on-error: Fail"
	c1.Apply(t, ns, dataClaim("a")+dataClaim("b")+dataPod{name: "app", claims: []string{"a", "b"}, spec: affinity, annotations: hooks}.pod())
	c1.WaitReady(t, ns, "pod/app")
	c1.Exec(t, ns, "app", "echo restored > /a/file")
	backUpData(d, c1, ns, "first").wantCode(0)
	restoreData(d, c1, "first", ns, clone, "--wait", "--image-mappings=unmapped.invalid/hook="+labtest.Busybox).wantCode(0)
	if got := c1.Exec(t, clone, "app", "cat /b/seen-by-post"); strings.TrimSpace(got) != "restored" {
		t.Errorf("the hooks saw %q", got)
	}
}

func TestALostVolumeLandsBesideTheOneThatItsPodStillHas(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	c, _ := labtest.Clusters(t)
	p := newTrip(t, c, c)
	p.davit = p.withMovers()
	hook := shellHook("post.hook.restore", "true")
	p.source(dataClaim("lost") + dataClaim("kept") + dataPod{name: "app", claims: []string{"lost", "kept"}, annotations: hook}.deployment())
	c.WaitReady(t, p.ns, "deploy/app")
	c.Exec(t, p.ns, "deploy/app", "echo restored > /lost/file")
	p.backUp()
	p.restore("--dry-run", "--existing-resource-policy=update").wantCode(0).wantFinding(report.RestoreHookDue, report.Note)
	p.kubectl(c, "delete deploy/app pvc/lost")

	var mounts atomic.Bool
	log := p.watchWrites(func(write string, _ http.ResponseWriter, r *http.Request) bool {
		if write == "POST pods" {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			if pod := gjson.ParseBytes(body); strings.HasPrefix(pod.Get("metadata.generateName").Str+pod.Get("metadata.name").Str, "davit-restore") {
				mounts.Store(len(pod.Get("spec.volumes.#.persistentVolumeClaim.claimName").Array()) == 2)
			}
		}
		return false
	})
	p.restore(append(log.flags, "--wait")...).wantCode(0)
	if got := c.Exec(t, p.ns, "deploy/app", "cat /lost/file"); got != "restored\n" || !mounts.Load() {
		t.Errorf("the app sees %q; the mover mounted both claims: %t", got, mounts.Load())
	}
}

func TestALostVolumeIsFilledThoughAPodHasItsCompanionToItself(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	c, _ := labtest.Clusters(t)
	p := newTrip(t, c, c)
	p.davit = p.withMovers()
	app := dataPod{name: "app", claims: []string{"lost", "kept"}, annotations: "backup.velero.io/backup-volumes-excludes: kept"}
	p.source(dataClaim("lost") + dataClaim("kept", "accessModes: [ReadWriteOncePod]") + app.deployment())
	c.WaitReady(t, p.ns, "deploy/app")
	c.Exec(t, p.ns, "deploy/app", "echo restored > /lost/file")
	p.backUp()
	p.kubectl(c, "delete deploy/app pvc/lost")
	p.source(dataPod{name: "sole", claims: []string{"kept"}}.pod())
	c.WaitReady(t, p.ns, "pod/sole")

	p.restore().wantCode(0)
	if got, err := os.ReadFile(filepath.Join(c.VolumeFolder(t, p.ns, "lost"), "file")); string(got) != "restored\n" {
		t.Errorf("the volume holds %q, %v", got, err)
	}
}

func TestRawBlockVolumeIsCopied(t *testing.T) {
	t.Parallel()
	c1, c2 := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers(), c1.Namespace(t, baselineLevel)
	c1.Apply(t, ns, dataClaim("disk", "volumeMode: Block", "storageClassName: "+c1.Class(t, labtest.ImmediateClass)))
	device, err := os.OpenFile(c1.VolumeFolder(t, ns, "disk"), os.O_WRONLY|os.O_SYNC, 0)
	movertest.Must(t, err)
	_, err = device.WriteAt(movertest.Noise(1, 1_500_000), 40<<20+1)
	movertest.Must(t, err, device.Close())
	if v := claimReport(backUpData(d, c1, ns, "first").wantCode(0), "disk"); v.Bytes != 64<<20 {
		t.Errorf("got %+v", v)
	}
	restoreData(d, c2, "first", ns, ns).wantCode(0)
	want, errWant := os.ReadFile(c1.VolumeFolder(t, ns, "disk"))
	got, errGot := os.ReadFile(c2.VolumeFolder(t, ns, "disk"))
	if movertest.Must(t, errWant, errGot); !bytes.Equal(got, want) {
		t.Error("the devices differ")
	}
}

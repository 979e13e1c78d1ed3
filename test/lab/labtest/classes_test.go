package labtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"davit.dev/davit/test/lab/csi"
)

func snapshotOf(claim string, class csi.Driver) string {
	return fmt.Sprintf(`
---
{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: %s},
 spec: {volumeSnapshotClassName: %s, source: {persistentVolumeClaimName: %[1]s}}}`, claim, class)
}

func cloneOf(snapshot, name, class string) string {
	return claim(name, "storageClassName: "+class+", dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: "+snapshot+"}")
}

// awaitText waits until a JSONPath of an object, or of a list, contains some text.
func awaitText(t *testing.T, c *Cluster, ns, object, path, want string) {
	t.Helper()
	Eventually(t, func() error {
		got, err := c.TryKubectl(t, "get", "-n", ns, object, "-o=jsonpath="+path)
		if err == nil && !strings.Contains(got, want) {
			return fmt.Errorf("%s has %q, want %q", object, got, want)
		}
		return err
	})
}

func TestEachStageOfACloudDiskCanBeHeld(t *testing.T) {
	t.Parallel()
	_, c := Clusters(t)
	ns := c.Namespace(t)
	class := c.NewClass(t, ClassSpec{Immediate: true, Behaviour: csi.Behaviour{RoundTo: 8 << 20, SnapshotFolder: true, OneMode: true}})
	class.Hold(t, csi.Stages...)
	awaitEvent := func(want string) { awaitText(t, c, ns, "events", "{.items[*].message}", want) }

	c.Apply(t, ns, strings.Replace(claim("live", "storageClassName: "+class.Name), "16Mi", "9Mi", 1)+pod("app", "", "", "live"))
	awaitEvent("DeadlineExceeded")
	class.Release(t, csi.Provision)
	c.WaitReady(t, ns, "pod/app")
	awaitText(t, c, ns, "pvc/live", "{.status.capacity.storage}", "16Mi")
	wantOutput(t, c.Exec(t, ns, "app", "echo before >/live/f; cd /live/.snapshot; ls; touch f 2>&1 | grep -o Read-only"), "hourly.0\nRead-only")
	c.Apply(t, ns, strings.Replace(pod("second", "", "", "live"), "claimName: live", "claimName: live, readOnly: true", 1))
	awaitEvent("already mounted on")

	c.Apply(t, ns, snapshotOf("live", csi.Snapshots))
	awaitText(t, c, ns, "volumesnapshot/live", "{.status.error.message}", "Unavailable")
	class.Release(t, csi.Cut)
	awaitText(t, c, ns, "volumesnapshot/live", "{.status.restoreSize} {.status.readyToUse}", "16Mi false")
	c.Exec(t, ns, "app", "echo after >/live/f; sync /live/f")
	class.Release(t, csi.Upload)
	awaitText(t, c, ns, "volumesnapshot/live", "{.status.readyToUse}", "true")

	c.Apply(t, ns, cloneOf("live", "copy", class.Name))
	awaitEvent("Aborted")
	class.Release(t, csi.Clone)
	got, err := os.ReadFile(filepath.Join(c.VolumeFolder(t, ns, "copy"), "f"))
	if string(got) != "before\n" {
		t.Errorf("the copy has %q, %v", got, err)
	}
}

func TestSnapshotsFailBrieflyOrForGood(t *testing.T) {
	t.Parallel()
	_, c := Clusters(t)
	ns := c.Namespace(t)
	for name, b := range map[string]csi.Behaviour{"brief": {SnapshotFailures: 2}, "broken": {RefuseSnapshots: true}} {
		c.Apply(t, ns, claim(name, "storageClassName: "+c.NewClass(t, ClassSpec{Immediate: true, Behaviour: b}).Name))
		awaitText(t, c, ns, "pvc/"+name, "{.status.phase}", "Bound")
		c.Apply(t, ns, snapshotOf(name, csi.Snapshots))
	}
	awaitText(t, c, ns, "volumesnapshot/brief", "{.status.readyToUse}", "true")
	content := c.Kubectl(t, "get", "-n", ns, "volumesnapshot/brief", "-o=jsonpath={.status.boundVolumeSnapshotContentName}")
	awaitText(t, c, "default", "events", `{.items[?(@.involvedObject.name=="`+content+`")].message}`, "Unavailable")
	awaitText(t, c, ns, "volumesnapshot/broken", "{.status.error.message}", "FailedPrecondition")
}

func TestNodeLocalSnapshotFillsVolumesOnItsNodeOnly(t *testing.T) {
	t.Parallel()
	c, _ := Clusters(t)
	class := c.NewClass(t, ClassSpec{Behaviour: csi.Behaviour{Topology: csi.NodeLocal}}).Name
	ns := c.Namespace(t)
	// This is what the scheduler does for a claim's first pod.
	place := func(claim, node string) {
		c.Kubectl(t, "annotate", "-n", ns, "pvc/"+claim, "volume.kubernetes.io/selected-node="+node)
	}
	c.Apply(t, ns, claim("live", "storageClassName: "+class))
	place("live", "c1-b")
	awaitText(t, c, ns, "pvc/live", "{.status.phase}", "Bound")
	c.Apply(t, ns, snapshotOf("live", csi.Snapshots)+cloneOf("live", "near", class)+cloneOf("live", "far", class))
	place("near", "c1-b")
	awaitText(t, c, ns, "pvc/near", "{.status.phase}", "Bound")
	place("far", "c1-a")
	awaitText(t, c, ns, "events", `{.items[?(@.involvedObject.name=="far")].message}`, "ResourceExhausted")
}

func TestGroupSnapshotIsOfOneInstantAndLeavesItsZone(t *testing.T) {
	t.Parallel()
	c, _ := Clusters(t)
	class := c.NewClass(t, ClassSpec{Driver: csi.Groups}).Name
	ns, onNode := c.Namespace(t), "nodeSelector: {kubernetes.io/hostname: %s}"
	c.Apply(t, ns, claim("a", "storageClassName: "+class)+claim("b", "storageClassName: "+class)+pod("app", fmt.Sprintf(onNode, "c1-a"), "", "a", "b"))
	c.Kubectl(t, "label", "-n", ns, "pvc", "--all", "group=app")
	c.WaitReady(t, ns, "pod/app")
	c.Exec(t, ns, "app", `echo 0 >/a/n; echo 0 >/b/n
		while :; do n=$((n+1)); echo $n 1<>/a/n; echo $n 1<>/b/n; usleep 500; done </dev/null >/dev/null 2>&1 &`)
	c.Apply(t, ns, `{apiVersion: groupsnapshot.storage.k8s.io/v1, kind: VolumeGroupSnapshot, metadata: {name: g},
 spec: {volumeGroupSnapshotClassName: `+GroupClass+`, source: {selector: {matchLabels: {group: app}}}}}`)
	awaitText(t, c, ns, "volumesnapshots", "{.items[*].status.readyToUse}", "true true")
	c.Kubectl(t, "delete", "-n", ns, "pod/app", "--wait=false")

	for _, name := range []string{"a", "b"} {
		member := c.Kubectl(t, "get", "-n", ns, "volumesnapshots", `-o=jsonpath={.items[?(@.spec.source.persistentVolumeClaimName=="`+name+`")].metadata.name}`)
		c.Apply(t, ns, cloneOf(member, "copy-"+name, class))
	}
	c.Apply(t, ns, pod("reader", fmt.Sprintf(onNode, "c1-b"), "", "copy-a", "copy-b"))
	c.WaitReady(t, ns, "pod/reader")
	numbers := strings.Fields(c.Exec(t, ns, "reader", "cat /copy-a/n /copy-b/n"))
	a, _ := strconv.Atoi(numbers[0])
	if b, _ := strconv.Atoi(numbers[1]); b == 0 || a != b && a != b+1 {
		t.Errorf("the volumes never held %v at once", numbers)
	}
}

package pods

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/process"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func runnerIn(t *testing.T, c *labtest.Cluster) *Runner {
	t.Helper()
	client, err := cluster.New(c.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	r := NewRunner(client, "davit", 10*time.Minute)
	t.Cleanup(r.Close)
	return r
}

func TestSweepRemovesOnlyWhatDeadRunsLeft(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	claim := func(name, labels, mark string, age time.Duration) string {
		return fmt.Sprintf("\n---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, labels: {%s}, annotations: {%s: %q, %s: %q}}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}",
			name, labels, processAnnotation, mark, heartbeatAnnotation, time.Now().Add(-age).UTC().Format(time.RFC3339))
	}
	const transient = `davit.dev/transient: "true", davit.dev/run: other`
	c.Apply(t, ns, claim("silent-elsewhere", transient, "elsewhere/1", time.Hour)+claim("live-elsewhere", transient, "elsewhere/1", time.Minute)+
		claim("live-here", transient, process.Self(), 0)+claim("the-users", "", "elsewhere/1", time.Hour))
	runnerIn(t, c).sweepOnce(t.Context(), ns)
	left := strings.Fields(c.Kubectl(t, "get", "-n", ns, "pvc", "-o=jsonpath={.items[*].metadata.name}"))
	if !slices.Equal(left, []string{"live-elsewhere", "live-here", "the-users"}) {
		t.Errorf("left: %v", left)
	}
}

func TestAWaitingMoverBlamesOnlyClaimsThatAreNotBound(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "", volumeName: `+ns+`,
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
---
{apiVersion: v1, kind: Event, metadata: {name: old}, type: Normal, reason: FailedBinding, message: no volumes,
  involvedObject: {kind: PersistentVolumeClaim, namespace: `+ns+`, name: data}}`)
	r := runnerIn(t, c)
	pod := r.Spec(ns, "test", []Mount{{Claim: "data", Path: "/data"}})
	pod.Name = "mover"
	check := func() error {
		w := startWatch{runner: r, began: time.Now().Add(-2 * provisionTimeout)}
		_, err := w.check(t.Context(), pod)
		return err
	}
	if err := check(); !strings.Contains(fmt.Sprint(err), "claim data gets no volume") {
		t.Errorf("before it is bound: %v", err)
	}
	c.DeleteLater(t, "pv/"+ns)
	c.Apply(t, ns, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: `+ns+`}, spec: {capacity: {storage: 1Mi},
  accessModes: [ReadWriteOnce], hostPath: {path: /none}, claimRef: {namespace: `+ns+`, name: data}}}`)
	c.Kubectl(t, "wait", "-n", ns, "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=3m")
	if err := check(); err != nil {
		t.Errorf("once it is bound: %v", err)
	}
}

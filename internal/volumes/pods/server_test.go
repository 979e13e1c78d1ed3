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

func TestAMissingClassEndsTheWaitUnlessItOrAStaticVolumeHasComeSince(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	ns := c.Namespace(t)
	c.Apply(t, ns, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: `+ns+`,
  accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
	r := runnerIn(t, c)
	spec := r.Spec(ns, "test", []Mount{{Claim: "data", Path: "/data"}})
	if _, err := r.Start(t.Context(), spec); !strings.Contains(fmt.Sprint(err), "StorageClass "+ns+" does not exist") {
		t.Errorf("without the class: %v", err)
	}
	for kind, cure := range map[string]string{
		"storageclass": "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + ns + "}, provisioner: slow.example}",
		// It is too small to bind, which leaves the claim as it is just before a static volume does.
		"pv": "{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + ns + "}, spec: {storageClassName: " + ns +
			", capacity: {storage: 1Ki}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}}",
	} {
		c.DeleteLater(t, kind+"/"+ns)
		c.Apply(t, "", cure)
		seen := startup{pod: spec}
		if r.survey(t.Context(), &seen); len(seen.unbound) != 1 || seen.obstacle() != nil {
			t.Errorf("with a %s: %+v, %v", kind, seen.unbound, seen.obstacle())
		}
		c.Kubectl(t, "delete", kind+"/"+ns)
	}
}

package e2e

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/labtest"
)

// scaledToZero leaves a namespace's restoring movers no node until scaleUp is called. Other pods are not affected.
func scaledToZero(t *testing.T, c *labtest.Cluster, ns string) (scaleUp func()) {
	t.Helper()
	pool := "lab.davit.dev/" + labtest.Name(t)
	hook := labtest.Webhook{Resource: "pods", Namespaces: map[string]string{corev1.LabelMetadataName: ns}}
	labtest.Admit(t, c, hook, func(_ *admissionv1.AdmissionRequest, pod *corev1.Pod) error {
		if strings.HasPrefix(pod.Name, "davit-restore-") && pod.Spec.NodeSelector != nil {
			pod.Spec.NodeSelector[pool] = "up"
		}
		return nil
	})
	return func() {
		t.Cleanup(func() { c.Kubectl(t, "label", "nodes", "--all", pool+"-") })
		c.Kubectl(t, "label", "nodes", "--all", pool+"=up")
	}
}

func TestMoversWaitForANodeAndAVolumeAndShareADriversOneMode(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns, to := newDavit(t).withMovers().withQuickKey(), c.Namespace(t), c.Namespace(t)
	class := c.NewClass(t, labtest.ClassSpec{Driver: csi.Plain, Behaviour: csi.Behaviour{OneMode: true}})
	c.Apply(t, ns, dataClaim("data", "storageClassName: "+class.Name)+dataPod{name: "app", claims: []string{"data"}}.deployment())
	c.WaitReady(t, ns, "deploy/app")
	c.Exec(t, ns, "deploy/app", "echo kept >/data/file")
	backUpData(d, c, ns, "b").wantCode(0).wantQuiet()
	if refused := c.Kubectl(t, "get", "-n", ns, "events", "--field-selector=reason=FailedMount", "-o=name"); !strings.Contains(refused, "davit-backup-") {
		t.Errorf("the driver has not refused a read-only source: %q", refused)
	}

	scaleUp := scaledToZero(t, c, to)
	class.Hold(t, csi.Provision)
	restore := d.start("restore", "create", "--from-backup", "b", "--context", c.Context, "--namespace-mappings", ns+":"+to, "-o", "json")
	restore.until(says(restore, "node affinity/selector"))
	scaleUp()
	restore.until(says(restore, "DeadlineExceeded"))
	class.Release(t, csi.Provision)
	restore.wait().wantCode(0).wantQuiet()
	c.WaitReady(t, to, "deploy/app")
	wantInPod(t, c, to, "deploy/app", "cat /data/file", "kept")
	wantNoMovers(t, c, to)
}

package e2e

import (
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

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

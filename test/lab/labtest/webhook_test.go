package labtest

import (
	"errors"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestWebhookChangesAndDenies(t *testing.T) {
	t.Parallel()
	c := APIServer(t)
	ns := c.Namespace(t)
	hook := Webhook{Resource: "secrets", Namespaces: map[string]string{corev1.LabelMetadataName: ns}}
	Admit(t, c, hook, func(_ *admissionv1.AdmissionRequest, secret *corev1.Secret) error {
		if secret.Name == "bad" {
			return errors.New("not this one")
		}
		secret.Labels = map[string]string{"seen": "yes"}
		return nil
	})
	if got := c.Kubectl(t, "create", "secret", "generic", "good", "-n", ns, "-o", "jsonpath={.metadata.labels.seen}"); got != "yes" {
		t.Errorf("the label is %q", got)
	}
	if _, err := c.TryKubectl(t, "create", "secret", "generic", "bad", "-n", ns); err == nil || !strings.Contains(err.Error(), "not this one") {
		t.Errorf("got %v, want the webhook's denial", err)
	}
}

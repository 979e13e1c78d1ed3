package openshifttest

import (
	"errors"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/test/lab/labtest"
)

// GenerateHosts gives each new Route that names no host one in a domain, and says so in an annotation.
func GenerateHosts(t *testing.T, c *labtest.Cluster, domain string) {
	t.Helper()
	hook := labtest.Webhook{Group: "route.openshift.io", Resource: "routes"}
	labtest.Admit(t, c, hook, func(request *admissionv1.AdmissionRequest, route *unstructured.Unstructured) error {
		if host, _, _ := unstructured.NestedString(route.Object, "spec", "host"); host != "" {
			return nil
		}
		return errors.Join(
			unstructured.SetNestedField(route.Object, strings.ReplaceAll(route.GetName(), ".", "-")+"-"+request.Namespace+"."+domain, "spec", "host"),
			unstructured.SetNestedField(route.Object, "true", "metadata", "annotations", "openshift.io/host.generated"),
		)
	})
}

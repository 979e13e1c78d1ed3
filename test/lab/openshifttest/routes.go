package openshifttest

import (
	"errors"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/test/lab/labtest"
)

// GenerateHosts gives each new Route that names no host one in a domain, and says so in an annotation.
// An update that clears the host leaves it as it is.
func GenerateHosts(t *testing.T, c *labtest.Cluster, domain string) {
	t.Helper()
	hook := labtest.Webhook{Group: "route.openshift.io", Resource: "routes", Updates: true}
	labtest.Admit(t, c, hook, func(request *admissionv1.AdmissionRequest, route *unstructured.Unstructured) error {
		if host, _, _ := unstructured.NestedString(route.Object, "spec", "host"); host != "" {
			return nil
		}
		if request.Operation == admissionv1.Update {
			return unstructured.SetNestedField(route.Object, gjson.GetBytes(request.OldObject.Raw, "spec.host").Str, "spec", "host")
		}
		return errors.Join(
			unstructured.SetNestedField(route.Object, strings.ReplaceAll(route.GetName(), ".", "-")+"-"+request.Namespace+"."+domain, "spec", "host"),
			unstructured.SetNestedField(route.Object, "true", "metadata", "annotations", "openshift.io/host.generated"),
		)
	})
}

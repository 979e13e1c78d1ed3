package rewrite

import (
	"testing"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
)

// No server of today makes such objects, but one that was upgraded still holds them.
func TestValuesThatOnlyV1beta1AcceptedAreTranslated(t *testing.T) {
	for _, c := range []struct{ manifest, path, want string }{
		{
			`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a},
  webhooks: [{sideEffects: Unknown}, {sideEffects: NoneOnDryRun}]}`,
			"webhooks.#.sideEffects", `["None","NoneOnDryRun"]`,
		},
		{
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
  spec: {preserveUnknownFields: true, versions: [{name: v1}]}}`,
			"spec", `{"versions":[{"name":"v1","schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}`,
		},
		{
			`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {preserveUnknownFields: true,
  versions: [{schema: {openAPIV3Schema: {properties: {metadata: {type: object}, list: {type: array, items: {type: object}}}}}}]}}`,
			"spec.versions.0.schema.openAPIV3Schema.properties",
			`{"list":{"items":{"type":"object","x-kubernetes-preserve-unknown-fields":true},"type":"array"},"metadata":{"type":"object"}}`,
		},
	} {
		raw, err := yaml.YAMLToJSON([]byte(c.manifest))
		if err != nil {
			t.Fatal(err)
		}
		o, err := object.Parse(raw)
		if err == nil {
			o, err = Clean(o)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got := o.Get(c.path).Raw; got != c.want {
			t.Errorf("%s has %s, want %s", o.Key.Kind, got, c.want)
		}
	}
}

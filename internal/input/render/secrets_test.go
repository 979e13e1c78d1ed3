package render

import (
	"testing"

	"davit.dev/davit/internal/input/appspec"
)

func TestErrorsOfChartsAndKustomizationsQuoteNoValue(t *testing.T) {
	const about = "{apiVersion: v2, name: shop, version: 1.0.0}"
	for want, files := range map[string]map[string]string{
		"too weak":       {"Chart.yaml": about, "values.yaml": "pin: kestrel", "templates/a.yaml": `{{ fail (print "too weak: " .Values.pin (b64enc .Values.pin)) }}`},
		"pattern":        {"Chart.yaml": about, "values.yaml": "pin: kestrel", "values.schema.json": `{"properties": {"pin": {"pattern": "^[0-9]+$"}}}`},
		"unknown anchor": {"Chart.yaml": about, "values.yaml": "pin: *kestrel"},
		"literal":        {"kustomization.yaml": "secretGenerator: [{name: s, literals: [pin=kestrel, kestrel2]}]"},
		"patch":          {"kustomization.yaml": `patches: [{target: {kind: Secret}, patch: "stringData:\n  pin: kestrel\n bad"}]`},
	} {
		expect(t, render(t, appspec.Source{Path: folder(t, files)}), "error: ", want, "!kestrel", "!a2VzdHJlbA")
	}
}

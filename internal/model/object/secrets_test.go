package object

import (
	"strings"
	"testing"
)

func TestSecretValuesAreMaskedInEveryForm(t *testing.T) {
	for _, c := range []struct{ name, secret, message, want string }{
		{"plain", `{"data": {"a": "a2VzdHJlbA=="}}`, "saw kestrel", "saw ***"},
		{"base64", `{"stringData": {"a": "kestrel"}}`, "saw a2VzdHJlbA==", "saw ***"},
		{"misspelt field", `{"stringdata": {"a": "kestrel"}}`, "saw kestrel", "saw ***"},
		{"misplaced field", `{"metadata": {"name": "shop", "data": {"a": "kestrel"}}}`, "shop has kestrel", "shop has ***"},
		{"number", `{"stringData": {"a": 123}}`, "got &{Value:123} at 123", "got &{Value:***} at 123"},
		{"name and value run together", `{"stringData": {"pin:kestrel": null}}`, "data[pin:kestrel]", "data[***]"},
		{"quoted twice", `{"stringData": {"a": "ke\"s<trel"}}`, `saw ke\\\"s\\u003ctrel`, "saw ***"},
		{"one line of several", `{"stringData": {"a": "first\n  kestrel\n"}}`, "saw kestrel", "saw ***"},
		{"JSON patch", `[{"op": "add", "path": "/data/a", "value": "a2VzdHJlbA=="}, {"op": "add", "path": "/metadata/labels/a", "value": "blue"}]`, "blue kestrel", "blue ***"},
		{
			"former value in an annotation",
			`{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{\"kind\": \"Secret\", \"stringData\": {\"a\": \"kestrel\"}}"}}}`,
			"Secret had kestrel", "Secret had ***",
		},
		{"whole object, never learnt", `{}`, `patch: Invalid value: "{\"data\":{\"a\":\"a2Vz\"}}": bad label`, "patch: Invalid value: ***: bad label"},
		{"bytes", `{}`, "was []byte{0x6b, 0x65} or [107 101]", "was *** or ***"},
	} {
		values := SecretValues{}
		values.LearnJSON([]byte(c.secret))
		if got := values.MaskMessage(c.message); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestDiffShowsNoValueOfAMalformedSecret(t *testing.T) {
	for _, fields := range []string{
		`}, "stringdata": {"pin": "kestrel"}`, `}, "data": "kestrel"`, `}, "data": ["kestrel"]`, `}, "pin": "kestrel"`,
		`}, "stringData": {"pin:kestrel": null}`, `}, "spec": {"data": {"pin": "kestrel"}}`, `, "stringData": {"pin": "kestrel"}}`,
	} {
		o, err := Parse([]byte(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop"` + fields + `}`))
		if err != nil {
			t.Fatal(err)
		}
		if text, err := TextDiff("a", "b", nil, o); err != nil || strings.Contains(text, "kestrel") || !strings.Contains(text, "name: shop") {
			t.Errorf("%s gives %v:\n%s", fields, err, text)
		}
	}
}

package render

import (
	"context"
	"testing"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
)

// The password is "kes trel/9", in the cluster's Secret login and among the chart's values.
var passwords = []string{`((lookup "v1" "Secret" "prod" "login").data.pin | b64dec)`, ".Values.db.password"}

// encodings give the end of a pipeline, and a telling part of what it makes of the password.
var encodings = map[string]string{
	`printf "%x"`: "6b657320", "upper": "TREL", "urlquery": "trel%2F9", "toJson | toJson": "trel", "b32enc": "NNSXGIDU",
	`printf "u:%s" | b64enc`: "dTprZXMg", `replace "e" "3"`: "tr3l",
}

func parsed(t *testing.T, text string) *object.Object {
	t.Helper()
	o, err := object.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func renderTemplate(t *testing.T, template string) (*Result, error) {
	login := parsed(t, `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "data": {"pin": "a2VzIHRyZWwvOQ=="}}`)
	dir := folder(t, map[string]string{
		"Chart.yaml":  "{apiVersion: v2, name: shop, version: 1.0.0}",
		"values.yaml": "{db: {password: kes trel/9}, color: mauve, pin: osprey}", "templates/a.yaml": template,
	})
	return App(t.Context(), appspec.Spec{Name: "shop", Source: appspec.Source{Path: dir}}, func() (Cluster, error) {
		return Cluster{Version: "v1.34.3", Lookup: func(context.Context, Query) Answer {
			return Answer{Found: true, Objects: []*object.Object{login}}
		}}, nil
	})
}

func TestNoEncodingOfASecretShowsInAnError(t *testing.T) {
	for _, password := range passwords {
		for encoding, telling := range encodings {
			made := "(" + password + " | " + encoding + ")"
			_, err := renderTemplate(t, `{{ if hasPrefix "k" `+password+` }}{{ fail (print "too weak: " `+made+`) }}{{ end }}`)
			expect(t, err.Error(), "too weak: ", "templates/a.yaml:1:", "!"+telling)

			result, err := renderTemplate(t, configMap("a")+"data: {a: {{ "+made+" | quote }}, b: {{ .Values.color }} }")
			if err != nil {
				t.Fatal(err)
			}
			expect(t, result.Chart.Mask("Invalid value: "+string(result.Documents[0].JSON)), "Invalid value", "mauve", "!"+telling)
		}
	}
}

func TestAnErrorShowsNoFreeFormValueOfAStoredManifest(t *testing.T) {
	stored := []*object.Object{parsed(t, `{"apiVersion": "v1", "kind": "Pod",
		"metadata": {"name": "farewell", "labels": {"app": "farewell", "pin": "KES TREL/9"}},
		"spec": {"containers": [{"name": "c", "args": ["login --pin 6b6573207472"]}]}}`)}
	const message = `Pod "farewell" is invalid: metadata.labels: Invalid value: "KES TREL/9"; 6b6573207472 is weak; mauve`
	result, err := renderTemplate(t, configMap("a"))
	if err != nil {
		t.Fatal(err)
	}
	for _, chart := range []*Chart{nil, result.Chart} {
		expect(t, chart.MaskStored(message, stored), `"farewell" is invalid: metadata.labels`, "mauve", "!TREL", "!6b65")
	}
}

func TestOnlyATextToMaskCostsASecondRender(t *testing.T) {
	result, err := renderTemplate(t, configMap("a")+"data: {a: {{ "+passwords[0]+" }} }")
	if err != nil {
		t.Fatal(err)
	}
	result.Chart.values["color"] = "taupe" // Only a render that is yet to come sees this.
	if !result.Chart.renders[0]().public["taupe"] {
		t.Error("the render with stand-ins was made before anything asked for it")
	}
}

func TestAnOrdinaryErrorOfATemplateStaysReadable(t *testing.T) {
	_, err := renderTemplate(t, "{{ "+passwords[0]+" }}{{ .Values.missing.field }}")
	expect(t, err.Error(), "nil pointer evaluating", ".Values.missing.field", "!"+object.Masked)
}

func TestADiffShowsOnlyWhatIsIndependentOfSecrets(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: {{ .Values.pin }} }}"
	for name, c := range map[string]struct {
		data, more, live string
		hadSecrets       bool
		want             []string
	}{
		"no secrets":        {data: "a: new", live: `"a": "old"`, want: []string{"-  a: old", "+  a: new"}},
		"looked up":         {data: "a: db://{{ " + passwords[0] + " }}", want: []string{"+  a: db://***"}},
		"given to a Secret": {data: "a: {{ sha1sum .Values.pin }}, b: {{ .Values.color }}", more: secret, want: []string{"+  a: '***'", "+  b: mauve"}},
		"an earlier value":  {data: "a: {{ upper .Values.pin }}", more: secret, live: `"a": "MERLIN"`, want: []string{"-  a: '*** (before)'", "!MERLIN", "!OSPREY"}},
		"dropped":           {data: "a: b", more: secret, live: `"a": "b", "port": "6d65726c696e"`, want: []string{"-  port: ", "!6d65"}},
		"dropped with all":  {data: "a: b", live: `"a": "6d65726c696e"`, hadSecrets: true, want: []string{"+  a: b", "!6d65"}},
		"one line":          {data: `a: "size=1\npin={{ upper .Values.pin }}"`, more: secret, want: []string{"size=1", "!OSPREY"}},
	} {
		result, err := renderTemplate(t, configMap("a")+"data: { "+c.data+" }\n---\n"+c.more)
		if err != nil {
			t.Fatal(name, err)
		}
		live := parsed(t, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {`+c.live+`}}`)
		before, after, err := result.Chart.Conceal(live, parsed(t, string(result.Documents[0].JSON)), c.hadSecrets)
		if err != nil {
			t.Fatal(name, err)
		}
		text, err := object.TextDiff("live", name, before, after)
		if err != nil {
			t.Fatal(name, err)
		}
		expect(t, text, c.want...)
	}
}

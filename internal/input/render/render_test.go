package render

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"davit.dev/davit/internal/input/appspec"
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// render returns all documents and warnings, or the error, as one text.
func render(t *testing.T, source appspec.Source) string {
	t.Helper()
	result, err := App(t.Context(), appspec.Spec{Name: "shop", Namespace: "prod", Source: source}, func() (Cluster, error) {
		return Cluster{Version: "v1.34.3", APIVersions: []string{"example.com/v1"}}, nil
	})
	if err != nil {
		return "error: " + err.Error()
	}
	lines := result.Findings.Lines()
	for _, doc := range result.Documents {
		lines = append(lines, string(doc.JSON))
	}
	return strings.Join(lines, "\n")
}

func expect(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestSubfoldersAreReadOnlyOnRequestAndNeverSkippedSilently(t *testing.T) {
	dir := folder(t, map[string]string{"a.yaml": configMap("top"), "x/y/b.YML": configMap("deep"), "docs/README.md": ""})
	expect(t, render(t, appspec.Source{Path: dir}), `"top"`, `!"deep"`, "--recursive", "!docs")
	expect(t, render(t, appspec.Source{Path: dir, Recursive: true}), `"top"`, `"deep"`, "!--recursive")
	expect(t, render(t, appspec.Source{Path: filepath.Join(dir, "a.yaml"), Recursive: true}), "leave out --recursive")
	expect(t, render(t, appspec.Source{Path: dir, Helm: appspec.Helm{Overrides: appspec.Values{Set: []string{"a=b"}}}}), "not a Helm chart")
}

func TestKustomizationReadsFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(configMap("one") + "---\n" + configMap("two"))
	if err != nil {
		t.Fatal(err)
	}
	dir := folder(t, map[string]string{
		"base/kustomization.YAML": "\ufeffresources:\r\n- maps.yaml\r\n",
		"base/maps.yaml":          utf16,
		"app/kustomization.yaml": "resources: [../base]\nnamePrefix: x-\ncommonAnnotations: {path: 'https://example.com'}\n" +
			"configMapGenerator: [{name: data, files: [logo@2x.yaml]}]\n",
		"app/logo@2x.yaml": "kept\r\n",
	})
	expect(t, render(t, appspec.Source{Path: filepath.Join(dir, "app")}), `"x-one"`, `"x-two"`, `kept\u000d\n`)
}

func TestChartIsRenderedWithValuesCRDsAndHooks(t *testing.T) {
	dir := folder(t, map[string]string{
		"chart/Chart.yaml":          "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
		"chart/values.yaml":         "a: chart\nb: chart\nc: chart\n",
		"chart/crds/crd.yaml":       configMap("from-crds"),
		"chart/templates/NOTES.txt": "Thanks!",
		"chart/templates/_name.tpl": `{{ define "name" }}{{ .Release.Name }}-{{ .Release.Namespace }}{{ end }}`,
		"chart/templates/hook.yaml": configMap("migrate") + "  annotations: {helm.sh/hook: pre-install}\n",
		"chart/templates/map.yaml": configMap(`{{ include "name" . }}`) +
			`data: {v: "{{ .Values.a }} {{ .Values.b }} {{ .Values.c }} {{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "example.com/v1" }}"}`,
		"prod.yaml": "\ufeffb: file\r\nc: file\r\n",
	})
	helm := appspec.Helm{
		Values:    appspec.Values{Set: []string{"b=app"}},
		Overrides: appspec.Values{Files: []string{filepath.Join(dir, "prod.yaml")}, Set: []string{"c=flag"}},
	}
	expect(t, render(t, appspec.Source{Path: filepath.Join(dir, "chart"), Helm: helm}),
		`"shop-prod"`, `"chart file flag 34 true"`, `"from-crds"`, `"migrate"`)
}

func TestRenderingStaysOnThisMachine(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("fetched %s", r.URL) }))
	defer server.Close()
	patcher := "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {name: p}\npath: " + server.URL + "/p.yaml\n"
	for _, text := range []string{
		"resources: [" + server.URL + "/a.yaml]",
		"components: ['file://" + t.TempDir() + "']",
		"patches: [{path: " + server.URL + "/p.yaml}]",
		"configMapGenerator: [{name: a, files: ['k=" + server.URL + "']}]",
		"transformers: [patcher.yaml]",
		"transformers:\n- |\n  " + strings.ReplaceAll(patcher, "\n", "\n  "),
	} {
		dir := folder(t, map[string]string{"kustomization.yaml": "resources: [base]", "base/kustomization.yaml": text, "base/patcher.yaml": patcher})
		expect(t, render(t, appspec.Source{Path: dir}), "reads only local files")
	}

	plugin := folder(t, map[string]string{
		"kustomization.yaml": "generators: [plugin.yaml]",
		"plugin.yaml":        "apiVersion: example.com/v1\nkind: G\nmetadata:\n  name: g\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./absent}'\n",
	})
	expect(t, render(t, appspec.Source{Path: plugin}), "external plugins disabled")

	chart := map[string]string{
		"Chart.yaml":         "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
		"values.schema.json": `{"$ref": "` + server.URL + `/schema.json"}`,
	}
	expect(t, render(t, appspec.Source{Path: folder(t, chart)}), "were not checked")
	chart["Chart.yaml"] += "dependencies: [{name: db, version: 1.0.0, repository: '" + server.URL + "'}]\n"
	expect(t, render(t, appspec.Source{Path: folder(t, chart)}), "helm dependency build")
}

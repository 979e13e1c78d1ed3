//go:build unix

package render

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"davit.dev/davit/internal/input/appspec"
)

func TestAPipeInAFolderIsRefusedAndOneThatIsNamedIsRead(t *testing.T) {
	chart := map[string]string{"Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\n", "templates/a.yaml": configMap("{{ .Values.name }}")}
	makePipe := func(path string) string {
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for pipe, files := range map[string]map[string]string{
		"kustomization.yaml": nil,
		"base.yaml":          {"kustomization.yaml": "resources: [base.yaml]"},
		"data.env":           {"kustomization.yaml": "configMapGenerator: [{name: a, envs: [data.env]}]"},
		"Chart.yaml":         nil,
		".helmignore":        chart,
		"templates/b.yaml":   chart,
	} {
		dir := folder(t, files)
		makePipe(filepath.Join(dir, pipe))
		expect(t, render(t, appspec.Source{Path: dir}), "error: ", pipe)
	}

	values := makePipe(filepath.Join(t.TempDir(), "values"))
	go func() { _ = os.WriteFile(values, []byte("name: piped"), 0o600) }()
	expect(t, render(t, appspec.Source{Path: folder(t, chart), Helm: appspec.Helm{Overrides: appspec.Values{Files: []string{values}}}}), `"piped"`)
}

//go:build unix

package pipecd

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAPipeIsNeitherADefinitionNorAFileThatOneNames(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "app.pipecd.yaml"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Find(dir); err == nil {
		t.Error("a pipe was taken for a definition")
	}
	for _, input := range []string{
		"manifests: [app.pipecd.yaml]", "helmChart: {path: app.pipecd.yaml}",
		"helmOptions: {valueFiles: [app.pipecd.yaml]}", "helmOptions: {setFiles: {a: app.pipecd.yaml}}",
	} {
		path := filepath.Join(dir, "definition")
		if err := os.WriteFile(path, []byte("{apiVersion: pipecd.dev/v1beta1, kind: KubernetesApp, spec: {input: {"+input+"}}}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil || !strings.Contains(err.Error(), "is a pipe") {
			t.Errorf("%s: got %v", input, err)
		}
	}
}

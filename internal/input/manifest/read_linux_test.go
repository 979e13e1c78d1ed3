package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestAPipeIsReadOnlyWhenItIsNamed(t *testing.T) {
	dir := t.TempDir()
	pipe := filepath.Join(dir, "pipe.yaml")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadPath(dir); !strings.Contains(fmt.Sprint(err), pipe) {
		t.Errorf("its folder gave %v", err)
	}
	go func() { _ = os.WriteFile(pipe, []byte("kind: ConfigMap"), 0o600) }()
	if docs, err := ReadPath(pipe); len(docs) != 1 {
		t.Errorf("the pipe gave %d documents: %v", len(docs), err)
	}
}

// Package repotest makes repositories for tests, injects faults into their
// stores, and runs stock restic on them.
package repotest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/test/lab/need"
)

// Password opens every repository of this package.
const Password = "correct horse battery staple"

// New creates a repository in a temporary folder, which is its Location. Its key is quick to derive.
func New(t testing.TB) *repo.Repository {
	t.Helper()
	return Init(t, backend.Local(filepath.Join(t.TempDir(), "repo")))
}

// Init is New in a given store.
func Init(t testing.TB, store backend.Backend) *repo.Repository {
	t.Helper()
	r, err := repo.Init(t.Context(), store, Password, repo.CheapKDF)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// Open opens a repository afresh, as another process would.
func Open(t testing.TB, store backend.Backend) *repo.Repository {
	t.Helper()
	r, err := repo.Open(t.Context(), store, Password)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// ResticCommand prepares stock restic for the repository at location.
func ResticCommand(t testing.TB, location string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), need.Program(t, "restic"), append([]string{"--no-cache", "--repo", location}, args...)...)
	cmd.Env = append(os.Environ(), "RESTIC_PASSWORD="+Password)
	return cmd
}

// Restic runs stock restic, which must succeed, and returns its standard output.
func Restic(t testing.TB, location string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := ResticCommand(t, location, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("restic %q: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

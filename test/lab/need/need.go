// Package need gives a test what it needs from the machine, or skips it saying
// why. It is light enough for any package's tests.
package need

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"davit.dev/davit/test/lab/programs"
)

// Long skips the test under -short, which starts no server and installs nothing.
func Long(t testing.TB, needs string) {
	t.Helper()
	if testing.Short() {
		t.Skipf("this test needs %s, which -short does without", needs)
	}
}

// AllEnv is set by make test-all.
const AllEnv = "DAVIT_TEST_ALL"

// All reports whether the slow suites are to run.
func All() bool { return os.Getenv(AllEnv) != "" }

// Slow leaves the test to make test-all, so that make test stays quick.
func Slow(t testing.TB, because string) {
	t.Helper()
	if !All() {
		t.Skipf("this test %s: run make test-all, or set %s=1", because, AllEnv)
	}
}

// Program returns the path of a program, installing it if need be.
func Program(t testing.TB, name string) string {
	t.Helper()
	Long(t, name)
	path, err := programs.Find(name)
	Available(t, err)
	return path
}

// Available ends the test unless err is nil. A missing program skips it, except
// with CI=true; any other error fails it.
func Available(t testing.TB, err error) {
	t.Helper()
	if _, missing := errors.AsType[*programs.MissingError](err); missing && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Sample returns a path in the folder of third-party samples, which is
// DAVIT_SAMPLES or else ../shared/samples beside the checkout.
func Sample(t testing.TB, elem ...string) string {
	t.Helper()
	root := os.Getenv("DAVIT_SAMPLES")
	if root == "" {
		root = filepath.Join(Checkout(t), "..", "shared", "samples")
	}
	path := filepath.Join(root, filepath.Join(elem...))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the sample is absent (DAVIT_SAMPLES names another folder): %v", err)
	}
	return path
}

// startDir is read at start, because tests change folder.
var startDir, _ = os.Getwd()

// Checkout returns the folder that holds go.mod.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, err := CheckoutDir()
	Available(t, err)
	return dir
}

// CheckoutDir is Checkout for set-up that belongs to no one test.
func CheckoutDir() (string, error) {
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod above %s: run this inside the checkout", startDir)
}

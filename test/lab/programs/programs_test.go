package programs

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// isolate gives the test an empty cache, and a PATH of one folder.
func isolate(t *testing.T) (path string) {
	t.Helper()
	previous := cacheRoot
	cacheRoot, path = t.TempDir(), t.TempDir()
	t.Cleanup(func() { cacheRoot = previous; lookups.Clear() })
	t.Setenv("PATH", path)
	t.Setenv("KUBEBUILDER_ASSETS", "")
	return path
}

func script(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o755); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantPath(t *testing.T, name, want string) {
	t.Helper()
	if got, err := Find(name); got != want {
		t.Errorf("Find(%s) = %q, %v; want %q", name, got, err, want)
	}
}

func TestAssetsComeBeforePath(t *testing.T) {
	path, assets := isolate(t), t.TempDir()
	t.Setenv("KUBEBUILDER_ASSETS", assets)
	script(t, path, "etcd", "")
	wantPath(t, "etcd", script(t, assets, "etcd", ""))
}

func TestKubectlMatchesTheAPIServer(t *testing.T) {
	first, second := isolate(t), t.TempDir()
	t.Setenv("PATH", first+string(filepath.ListSeparator)+second)
	script(t, first, "kubectl", "")
	script(t, second, "kube-apiserver", "")
	wantPath(t, "kubectl", script(t, second, "kubectl", ""))
}

func TestSetupEnvtestIsTheLastResort(t *testing.T) {
	path, assets := isolate(t), t.TempDir()
	script(t, path, "setup-envtest", "echo "+assets)
	script(t, assets, "etcd", "echo from envtest")
	etcd, err := Find("etcd")
	if err != nil {
		t.Fatal(err)
	}
	if out, err := run("", etcd); out != "from envtest\n" {
		t.Errorf("%s printed %q, %v", etcd, out, err)
	}
}

func TestChosenVersionIsNeverTheMachinesOwn(t *testing.T) {
	script(t, isolate(t), "kubelet", "")
	for _, version := range []string{OldestKubernetes, "1.29", "../x"} {
		if path, err := FindKubernetes("kubelet", version); err == nil || !strings.Contains(err.Error(), version) {
			t.Errorf("%s: got %q, %v; want an error that names the version", version, path, err)
		}
	}
}

func TestMissingProgramSaysWhatToInstall(t *testing.T) {
	isolate(t)
	_, err := Find("minio")
	if _, ok := errors.AsType[*MissingError](err); !ok || !strings.Contains(err.Error(), "minio-server") {
		t.Errorf("got %v, want the name of the package", err)
	}
}

func TestCacheIsFilledOnceAndNeverKeptHalfDone(t *testing.T) {
	isolate(t)
	if _, err := Cached("x", func(string) error { return os.ErrDeadlineExceeded }); err == nil {
		t.Fatal("the failure was lost")
	}
	var fills atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if _, err := Cached("x", func(string) error { fills.Add(1); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times", fills.Load())
	}
}

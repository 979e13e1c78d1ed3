package e2e

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"golang.org/x/crypto/bcrypt"

	"davit.dev/davit/internal/kube/registry"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab"
	"davit.dev/davit/test/lab/image"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

var registryUser = &authn.Basic{Username: "pusher", Password: "registry-password"}

// startRegistry returns its address, and a folder for DOCKER_CONFIG that is logged in.
func startRegistry(t *testing.T, host string) (address, dockerConfig string) {
	t.Helper()
	program, dir := need.Program(t, "docker-registry"), t.TempDir()
	address, err := lab.FreeAddress(host)
	need.Available(t, err)
	hash, err := bcrypt.GenerateFromPassword([]byte(registryUser.Password), bcrypt.MinCost)
	need.Available(t, err)
	for file, content := range map[string]string{
		"users":        registryUser.Username + ":" + string(hash),
		"config.json":  fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, address, registryUser.Username, registryUser.Password),
		"registry.yml": fmt.Sprintf(`{version: 0.1, http: {addr: %q}, storage: {inmemory: {}}, auth: {htpasswd: {realm: test, path: users}}}`, address),
	} {
		need.Available(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
	}
	server := exec.CommandContext(t.Context(), program, "serve", "registry.yml")
	server.Dir, server.Env = dir, []string{"OTEL_TRACES_EXPORTER=none"}
	need.Available(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	labtest.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return address, dir
}

func saveImage(t *testing.T, recipe func() (image.Image, error)) (plain, gzipped string) {
	t.Helper()
	img, err := recipe()
	need.Available(t, err)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	plain = filepath.Join(t.TempDir(), "image.tar")
	for _, err := range []error{img.Write(plain), img.Save(w), w.Close(), os.WriteFile(plain+".gz", zipped.Bytes(), 0o600)} {
		need.Available(t, err)
	}
	return plain, plain + ".gz"
}

func TestImagePushFillsARegistry(t *testing.T) {
	t.Parallel()
	address, login := startRegistry(t, "127.0.0.1")
	archive, gzipped := saveImage(t, image.Busybox)
	other, _ := saveImage(t, image.Pause)
	anonymous, target := newDavit(t), address+"/tools/davit"
	d := anonymous.withEnv("DOCKER_CONFIG=" + login)
	push := func(want report.Action, args ...string) (r registry.Report) {
		t.Helper()
		d.ok(append([]string{"image", "push", target, "-o", "json"}, args...)...).decode(&r)
		if r.Action != want || r.Image != target+":lab" {
			t.Fatalf("%v: got %s of %s, want %s under the archive's tag", args, r.Action, r.Image, want)
		}
		return r
	}

	anonymous.run("image", "push", "--from", archive, target).wantCode(2).wantText("docker login " + address)
	push(report.Create, "--from", archive, "--dry-run")
	first := push(report.Create, "--from", archive)
	tag, err := name.NewTag(first.Image)
	need.Available(t, err)
	pulled, err := remote.Image(tag, remote.WithAuth(registryUser))
	need.Available(t, err)
	if err := validate.Image(pulled); err != nil {
		t.Errorf("the registry's copy is not sound: %v", err)
	}
	push(report.Unchanged, "--from", gzipped)
	if second := push(report.Update, "--from", other); second.PreviousDigest != first.Digest {
		t.Errorf("replaced %s, want %s", second.PreviousDigest, first.Digest)
	}
	d.ok("image", "push", "--from", archive, target+":v1").wantText("Pushed", "DAVIT_MOVER_IMAGE="+target+":v1")

	d.run("image", "push", "--from", filepath.Join(login, "users"), target).wantCode(2).wantText("make image")
	d.run("image", "push", "--from", archive, "--dry-run", "DAVIT").wantCode(2).wantText("REGISTRY/NAME")
	r := d.run("image", "push", "--from", archive, "-o", "json", "me:hunter2@"+target).wantCode(2)
	if strings.Contains(r.Stdout+r.Stderr, "hunter2") {
		t.Errorf("a password was printed by %v", r)
	}
}

func TestImagePushNeedsConsentForPlainHTTP(t *testing.T) {
	t.Parallel()
	address, login := startRegistry(t, labtest.HostAddress(t))
	archive, _ := saveImage(t, image.Busybox)
	d := newDavit(t).withEnv("DOCKER_CONFIG=" + login)
	d.run("image", "push", "--from", archive, address+"/davit").wantCode(2).wantText("--plain-http")
	d.ok("image", "push", "--from", archive, address+"/davit", "--plain-http")
}

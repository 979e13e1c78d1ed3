package image

import (
	"os/exec"
	"regexp"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"davit.dev/davit/test/lab/programs"
)

// CloudNativePG is that project's operator, laid out as its Dockerfile does.
func CloudNativePG() (Image, error) {
	manager, err := programs.Find("cnpg-manager")
	if err != nil {
		return Image{}, err
	}
	l, binary := newLayer(), "/operator/manager_"+runtime.GOARCH
	l.copy(binary, manager, 0o755)
	l.symlink("/manager", binary)
	config := v1.Config{Entrypoint: []string{"/manager"}, WorkingDir: "/", User: "65532:65532"}
	return assemble("localhost/cloudnative-pg:"+programs.CloudNativePGVersion, config, l)
}

var postgresVersion = regexp.MustCompile(`\d+\.\d+`)

// CloudNativePostgres is Postgres with what that operator's instances need. The operator reads the version from the tag.
func CloudNativePostgres() (Image, error) {
	l, bin, err := postgres([]string{"pg_basebackup", "pg_controldata", "pg_rewind"}, []string{"libpqwalreceiver.so"})
	if err != nil {
		return Image{}, err
	}
	version, err := programs.Output(exec.Command(bin+"/postgres", "--version"))
	if err != nil {
		return Image{}, err
	}
	l.text("/etc/passwd", "root:x:0:0::/:/bin/sh\npostgres:x:26:26::/var/lib/postgresql:/bin/sh\n")
	l.text("/etc/group", "root:x:0:\npostgres:x:26:\n")
	tag := "localhost/cloudnative-postgres:" + postgresVersion.FindString(version)
	return assemble(tag, v1.Config{Env: []string{defaultPath + ":" + bin}, User: "26:26"}, busybox(), l)
}

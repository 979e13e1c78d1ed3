package programs

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
)

// CloudNativePG is the module of that operator, which also has its manifests.
const CloudNativePG = "github.com/cloudnative-pg/cloudnative-pg@v" + CloudNativePGVersion

// CloudNativePGVersion is in the name of the release's manifest.
const CloudNativePGVersion = "1.31.0"

// goInstall builds a static program from a package, and gives it a name.
type goInstall struct{ name, pkg, version string }

func (g goInstall) folder() string { return "go-" + g.name + "-" + g.version }

func (g goInstall) install(dir string) error {
	bin := filepath.Join(dir, "bin")
	build := exec.Command("go", "install", "-ldflags=-s -w", g.pkg+"@"+g.version)
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOBIN="+bin)
	if _, err := Output(build); err != nil {
		return err
	}
	return os.Rename(filepath.Join(bin, path.Base(g.pkg)), filepath.Join(bin, g.name))
}

func (g goInstall) advice() string {
	return "build " + g.pkg + "@" + g.version + " with CGO_ENABLED=0, and put it on PATH as " + g.name
}

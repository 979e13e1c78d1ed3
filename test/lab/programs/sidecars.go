package programs

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// The module's files have other names than go.mod and go.sum, so that they can be embedded.
var (
	//go:embed sidecars.mod
	sidecarsMod []byte
	//go:embed sidecars.sum
	sidecarsSum []byte

	csiSidecars = toolsModule{name: "csi-sidecars", mod: sidecarsMod, sum: sidecarsSum}
)

// toolsModule builds the tools that a Go module lists. It suits programs whose
// own replace directives rule out `go install`.
type toolsModule struct {
	name     string
	mod, sum []byte
}

func (m toolsModule) folder() string {
	return fmt.Sprintf("go-%s-%.4x", m.name, sha256.Sum256(m.mod))
}

func (m toolsModule) install(dir string) error {
	err := errors.Join(os.WriteFile(filepath.Join(dir, "go.mod"), m.mod, 0o644), os.WriteFile(filepath.Join(dir, "go.sum"), m.sum, 0o644))
	if err != nil {
		return err
	}
	// The compiler's flags are those of davit's own build, whose packages it reuses.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "tool")
	build.Dir = dir
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	_, err = Output(build)
	return err
}

func (toolsModule) advice() string { return "put go on PATH to have it built for you" }

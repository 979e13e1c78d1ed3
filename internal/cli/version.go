package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"davit.dev/davit/internal/cli/console"
)

// version is set by the linker in release builds.
var version string

// buildVersion falls back on what the Go toolchain recorded of the checkout.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "v0.1.0-dev"
}

type buildInfo struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand(g *globals) *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print davit's version",
		Example: "  davit version\n  davit version -o json",
		RunE: func(*cobra.Command, []string) error {
			build := buildInfo{buildVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if g.Format == console.JSON {
				g.Out.JSON(build)
			} else {
				g.Out.Printf("davit %s (%s, %s)\n", build.Version, build.Go, build.Platform)
			}
			return nil
		},
	}
	addOutputFlag(g, command)
	return command
}

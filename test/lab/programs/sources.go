package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// conda lists conda-forge package specifications.
type conda []string

func (c conda) folder() string {
	return "conda-" + strings.NewReplacer(">=", "-", "=", "-").Replace(c[0])
}

func (c conda) install(dir string) error {
	// micromamba insists on making the folder itself.
	if err := os.Remove(dir); err != nil {
		return err
	}
	args := []string{"create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	_, err := run("", "micromamba", append(args, c...)...)
	return err
}

func (c conda) advice() string {
	return "install it (conda-forge has it as " + strings.Join(c, " ") + "), or put micromamba on PATH to have that done for you"
}

// setupEnvtest fetches etcd, kube-apiserver and kubectl, also for macOS.
type setupEnvtest struct{ version string }

func (s setupEnvtest) folder() string { return "envtest-" + s.version }

func (s setupEnvtest) install(dir string) error {
	command := []string{"setup-envtest"}
	if _, err := exec.LookPath(command[0]); err != nil {
		command = []string{"go", "run", "sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3"}
	}
	command = append(command, "use", s.version, "--bin-dir", dir, "--print", "path")
	assets, err := run(dir, command[0], command[1:]...)
	if err != nil {
		return err
	}
	return os.Symlink(strings.TrimSpace(assets), filepath.Join(dir, "bin"))
}

func (setupEnvtest) advice() string {
	return "run setup-envtest, and set KUBEBUILDER_ASSETS to its folder"
}

// debian is a package that is unpacked rather than installed: installing needs
// root, and would start system services.
type debian struct {
	pkg string
	// files maps program names to paths in the package.
	files map[string]string
	// wrap also unpacks the libraries that the machine lacks, and starts the
	// programs through scripts that point at them.
	wrap bool
}

func wrapped(pkg, file string) debian {
	return debian{pkg: pkg, wrap: true, files: map[string]string{path.Base(file): file}}
}

// Unpacked returns a folder that holds the files of a Debian package, and those
// of its libraries that the machine lacks.
func Unpacked(pkg string) (string, error) {
	d := debian{pkg: pkg, wrap: true}
	dir, err := Cached("files-"+pkg, d.install)
	if err != nil {
		return "", &MissingError{Name: pkg, advice: d.advice(), cause: err}
	}
	return filepath.Join(dir, "root"), nil
}

func (d debian) folder() string { return "debian-" + d.pkg }

func (d debian) advice() string { return "install it (Debian has it in the package " + d.pkg + ")" }

func (d debian) install(dir string) error {
	err := d.download(dir)
	if err != nil && os.Geteuid() == 0 {
		// A new machine has no package lists, or stale ones.
		if _, err = run("", "apt-get", "update", "-qq"); err == nil {
			err = d.download(dir)
		}
	}
	if err != nil {
		return err
	}
	root := filepath.Join(dir, "root")
	if err := unpackAll(dir, root); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir, "bin"), 0o755); err != nil {
		return err
	}
	for name, file := range d.files {
		if err := d.expose(root, file, filepath.Join(dir, "bin", name)); err != nil {
			return err
		}
	}
	return nil
}

var lackingLibrary = regexp.MustCompile(`(?m)^Inst (lib\S+)`)

func (d debian) download(dir string) error {
	args := []string{"download", "-qq", d.pkg}
	if d.wrap {
		plan, err := run("", "apt-get", "install", "--simulate", "--no-install-recommends", d.pkg)
		if err != nil {
			return err
		}
		for _, match := range lackingLibrary.FindAllStringSubmatch(plan, -1) {
			args = append(args, match[1])
		}
	}
	_, err := run(dir, "apt-get", args...)
	return err
}

func unpackAll(dir, root string) error {
	archives, err := filepath.Glob(filepath.Join(dir, "*.deb"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		if _, err := run("", "dpkg-deb", "--extract", archive, root); err != nil {
			return err
		}
		if err := os.Remove(archive); err != nil {
			return err
		}
	}
	return nil
}

func (d debian) expose(root, file, link string) error {
	target := filepath.Join(root, file)
	if _, err := os.Stat(target); err != nil {
		// Newer releases have moved /bin and /sbin under /usr.
		target = filepath.Join(root, "usr", file)
	}
	if _, err := os.Stat(target); err != nil {
		return err
	}
	if !d.wrap {
		return os.Symlink(target, link)
	}
	script := fmt.Sprintf(`#!/bin/sh
for lib in %[1]q/lib/*-linux-* %[1]q/usr/lib/*-linux-* %[1]q/usr/lib; do
  export LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  [ ! -d "$lib/xtables" ] || export XTABLES_LIBDIR="$lib/xtables"
done
exec %[2]q "$@"
`, root, target)
	return os.WriteFile(link, []byte(script), 0o755)
}

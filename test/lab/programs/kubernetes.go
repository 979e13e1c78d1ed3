package programs

import (
	"fmt"
	"path/filepath"
	"regexp"
)

// The ends of the range of Kubernetes versions that davit is tested on. The
// newest is installed where the machine has none of its own.
const (
	OldestKubernetes = "1.29.4"
	NewestKubernetes = "1.34.3"
)

func kubernetesAt(version string) conda {
	return conda{"kubernetes-server=" + version, "kubernetes-node=" + version, "kubernetes-client=" + version}
}

var exactVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)

// FindKubernetes is Find for a program of Kubernetes itself. With a version, it
// passes over the machine's own programs, which may be of any.
func FindKubernetes(name, version string) (string, error) {
	if version == "" {
		return Find(name)
	}
	if !exactVersion.MatchString(version) {
		return "", fmt.Errorf("%q is no Kubernetes version: write it like %s", version, OldestKubernetes)
	}
	packages := kubernetesAt(version)
	dir, err := Cached(packages.folder(), packages.install)
	if err != nil {
		return "", fmt.Errorf("installing Kubernetes %s, which needs micromamba on PATH: %w", version, err)
	}
	return filepath.Join(dir, "bin", name), nil
}

package lab

import (
	"errors"
	"os"
	"path/filepath"

	"davit.dev/davit/test/lab/image"
	"davit.dev/davit/test/lab/programs"
)

var (
	controlPlanePrograms = []string{"etcd", "kubectl"}
	nodePrograms         = []string{
		"containerd", "containerd-shim-runc-v2", "ctr", "runc",
		"ip", "iptables", "iptables-save", "iptables-restore", "mkfs.ext4",
		"csi-provisioner", "csi-snapshotter", "snapshot-controller", "csi-node-driver-registrar",
	}
)

const snapshotModule = "github.com/kubernetes-csi/external-snapshotter/client/v8@v8.7.0"

// prepare gathers in the lab's folder everything that the supervisor needs, so
// that a missing program is reported before anything starts.
func (l *Lab) prepare() error {
	if err := os.Mkdir(l.Bin(), 0o755); err != nil {
		return err
	}
	if err := l.link(controlPlanePrograms...); err != nil {
		return err
	}
	for _, c := range l.Clusters {
		if err := l.linkKubernetes(c); err != nil {
			return err
		}
	}
	if !l.hasNodes() {
		return nil
	}
	if err := l.link(nodePrograms...); err != nil {
		return err
	}
	plugin, err := programs.Find("host-local")
	if err != nil {
		return err
	}
	crds, err := programs.Cached("snapshot-crds-"+filepath.Base(snapshotModule), fetchSnapshotCRDs)
	if err != nil {
		return err
	}
	return errors.Join(
		os.Symlink(filepath.Dir(plugin), l.path("cni")),
		os.Symlink(crds, l.path("crds")),
		pack(image.Pause, l.path("pause.tar")),
		pack(image.Busybox, l.path("busybox.tar")),
	)
}

func (l *Lab) link(names ...string) error {
	for _, name := range names {
		path, err := programs.Find(name)
		if err != nil {
			return err
		}
		if err := os.Symlink(path, filepath.Join(l.Bin(), name)); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) linkKubernetes(c Cluster) error {
	names := []string{"kube-apiserver", "kube-controller-manager"}
	if c.Nodes > 0 {
		names = append(names, "kube-scheduler", "kubelet", "kube-proxy")
	}
	if err := os.Mkdir(l.kubernetesBin(c), 0o755); err != nil {
		return err
	}
	for _, name := range names {
		path, err := programs.FindKubernetes(name, c.Kubernetes)
		// setup-envtest has no controller manager, and a control plane works without.
		if _, missing := errors.AsType[*programs.MissingError](err); missing && c.Nodes == 0 && name == "kube-controller-manager" {
			continue
		}
		if err != nil {
			return err
		}
		if err := os.Symlink(path, filepath.Join(l.kubernetesBin(c), name)); err != nil {
			return err
		}
	}
	return nil
}

func pack(recipe func() (image.Image, error), path string) error {
	img, err := recipe()
	if err != nil {
		return err
	}
	return img.Write(path)
}

func fetchSnapshotCRDs(dir string) error {
	module, err := programs.ModuleDir(snapshotModule)
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(module, "config", "crd", "*snapshot.storage.k8s.io_*.yaml"))
	if err != nil {
		return err
	}
	for _, file := range files {
		crd, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(file)), crd, 0o644); err != nil {
			return err
		}
	}
	return nil
}

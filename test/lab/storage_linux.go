package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/standin"
)

// storage is what holds a cluster's volumes.
type storage struct {
	plain  *standin.Disks
	driver *csi.Storage
}

// makeStorage must run before the nodes start, so that it is closed after they have let go.
func (s *supervisor) makeStorage(c *controlPlane) (storage, error) {
	dir := filepath.Join(c.dir, "volumes")
	made := storage{plain: standin.NewDisks(dir), driver: csi.NewStorage(dir, s.Holds())}
	s.onStop(made.plain.Close)
	s.onStop(made.driver.Close)
	return made, os.Mkdir(dir, 0o755)
}

// startCSIControllers installs the snapshot API and the drivers, and runs their sidecars.
func (s *supervisor) startCSIControllers(ctx context.Context, c *controlPlane, storage *csi.Storage) error {
	if err := c.api.CreateAll(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", s.path("crds", "*.yaml")); err != nil {
		return err
	}
	for _, d := range csi.Drivers {
		if err := await(ctx, "the classes of "+d.Name(), func() error { return d.Install(ctx, c.api) }); err != nil {
			return err
		}
	}
	if err := s.spawnSidecar(c, c.dir, "snapshot-controller", "--retry-crd-interval-max="+startTimeout.String()); err != nil {
		return err
	}
	for _, d := range csi.Drivers {
		dir, socket, err := makeDriverDir(c.dir, d)
		if err != nil {
			return err
		}
		if err := storage.ServeController(d, socket); err != nil {
			return err
		}
		flags := []string{"--csi-address=" + socket, "--timeout=" + startTimeout.String()}
		err = s.spawnSidecar(c, dir, "csi-provisioner", append(flags, "--strict-topology", "--default-fstype=ext4", "--worker-threads=10")...)
		if err == nil && d.HasSnapshots() {
			err = s.spawnSidecar(c, dir, "csi-snapshotter", append(flags, fmt.Sprint("--feature-gates=CSIVolumeGroupSnapshot=", d == csi.Groups))...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// spawnSidecar runs a controller that retries soon, so that no test waits for a back-off.
func (s *supervisor) spawnSidecar(c *controlPlane, dir, name string, flags ...string) error {
	kubeconfig := filepath.Join(c.dir, "kubeconfig")
	cmd := server(name, slices.Concat(flags, []string{
		"--kubeconfig=" + kubeconfig, "--kube-api-qps=500", "--kube-api-burst=1000", "--retry-interval-start=250ms", "--retry-interval-max=2s",
	})...)
	// The provisioner prefers this variable to its flag.
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig)
	return s.spawn(dir, cmd)
}

// registerDrivers returns when a running node can mount the volumes of every driver.
func (s *supervisor) registerDrivers(ctx context.Context, c *controlPlane, n node, storage *csi.Storage) error {
	var logs []string
	for _, d := range csi.Drivers {
		dir, socket, err := makeDriverDir(n.dir, d)
		if err != nil {
			return err
		}
		if err := storage.ServeNode(d, socket, n.name, n.pid); err != nil {
			return err
		}
		err = s.spawn(dir, server("csi-node-driver-registrar", "--csi-address="+socket, "--kubelet-registration-path="+socket,
			"--plugin-registration-path="+filepath.Join(n.dir, "kubelet", "plugins_registry"), "--timeout="+startTimeout.String()))
		if err != nil {
			return err
		}
		logs = append(logs, filepath.Join(dir, "csi-node-driver-registrar.log"))
	}
	return await(ctx, "the CSI drivers of node "+n.name, func() error {
		var live storagev1.CSINode
		err := c.api.Get(ctx, "/apis/storage.k8s.io/v1/csinodes/"+n.name, &live)
		if err == nil && len(live.Spec.Drivers) < len(csi.Drivers) {
			return fmt.Errorf("%d of %d have registered", len(live.Spec.Drivers), len(csi.Drivers))
		}
		return err
	}, logs...)
}

// makeDriverDir makes the folder for a driver's socket and the logs of its sidecars.
func makeDriverDir(parent string, d csi.Driver) (dir, socket string, err error) {
	dir = filepath.Join(parent, "csi-"+string(d))
	return dir, filepath.Join(dir, "csi.sock"), os.Mkdir(dir, 0o755)
}

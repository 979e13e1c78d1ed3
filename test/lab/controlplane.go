package lab

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"davit.dev/davit/test/lab/standin"
)

type controlPlane struct {
	Cluster
	dir     string
	bin     string
	network network
	nodes   []node
	api     *standin.Client
	// firewalls has one for each node that has started.
	firewalls []standin.Firewall
}

// clientFlags suit a component that runs alone and serves parallel tests.
var clientFlags = []string{"--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}

// startCluster starts the cluster at an index, and returns its kubeconfig.
func (s *supervisor) startCluster(ctx context.Context, index int) (*clientcmdapi.Config, error) {
	c := &controlPlane{Cluster: s.Clusters[index], network: network(index + 1), nodes: s.nodes(index)}
	c.dir, c.bin = s.path(c.Name), s.kubernetesBin(c.Cluster)
	host := "127.0.0.1"
	if c.Nodes > 0 {
		host = HubAddress
	}
	address, err := FreeAddress(host)
	if err != nil {
		return nil, err
	}
	config, err := c.writeKubeconfig(host, address)
	if err != nil {
		return nil, err
	}
	if err := s.startAPIServer(ctx, c, address); err != nil {
		return nil, err
	}
	if err := s.startControllerManager(ctx, c); err != nil {
		return nil, err
	}
	if c.Nodes == 0 {
		return config, nil
	}
	if err := s.spawn(c.dir, c.server("kube-scheduler", clientFlags...)); err != nil {
		return nil, err
	}
	return config, s.startNodes(ctx, c)
}

func (c *controlPlane) writeKubeconfig(host, address string) (*clientcmdapi.Config, error) {
	if err := os.Mkdir(c.dir, 0o700); err != nil {
		return nil, err
	}
	addresses := []string{host, c.network.apiService()}
	for _, n := range c.nodes {
		addresses = append(addresses, n.address)
	}
	config, err := writeCredentials(c.dir, c.Name, "https://"+address, addresses)
	if err != nil {
		return nil, err
	}
	if c.api, err = standin.NewClient(config); err != nil {
		return nil, err
	}
	return config, clientcmd.WriteToFile(*config, filepath.Join(c.dir, "kubeconfig"))
}

func (s *supervisor) startAPIServer(ctx context.Context, c *controlPlane, address string) error {
	etcd, err := FreeAddress("127.0.0.1")
	if err != nil {
		return err
	}
	err = s.spawn(c.dir, server("etcd", "--data-dir=etcd", "--unsafe-no-fsync",
		"--listen-client-urls=http://"+etcd, "--advertise-client-urls=http://"+etcd, "--listen-peer-urls=http://127.0.0.1:0"))
	if err != nil {
		return err
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	flags := []string{
		"--etcd-servers=http://" + etcd, "--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--service-cluster-ip-range=" + c.network.services(),
		"--tls-cert-file=admin.crt", "--tls-private-key-file=admin.key", "--client-ca-file=ca.crt",
		"--authorization-mode=RBAC", "--allow-privileged", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=admin.crt", "--service-account-signing-key-file=admin.key",
		"--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
		"--kubelet-certificate-authority=ca.crt", "--kubelet-preferred-address-types=InternalIP",
	}
	if c.Nodes == 0 {
		// A Service's endpoint cannot be a loopback address.
		flags = append(flags, "--endpoint-reconciler-type=none")
	}
	if !c.hasControllerManager() {
		flags = append(flags, "--disable-admission-plugins=ServiceAccount")
	}
	if err := s.spawn(c.dir, c.server("kube-apiserver", append(flags, c.APIServerFlags...)...)); err != nil {
		return err
	}
	return await(ctx, "the API server", func() error { return c.api.Get(ctx, "/readyz", nil) }, filepath.Join(c.dir, "kube-apiserver.log"))
}

func (c *controlPlane) hasControllerManager() bool {
	_, err := os.Stat(filepath.Join(c.bin, "kube-controller-manager"))
	return err == nil
}

func (s *supervisor) startControllerManager(ctx context.Context, c *controlPlane) error {
	if !c.hasControllerManager() {
		return nil
	}
	err := s.spawn(c.dir, c.server("kube-controller-manager", slices.Concat(clientFlags, []string{
		"--service-account-private-key-file=admin.key", "--root-ca-file=ca.crt", "--flex-volume-plugin-dir=plugins",
		"--pvclaimbinder-sync-period=3s",
		// A busy machine must not make a node look dead.
		"--node-monitor-grace-period=30m",
	})...))
	if err != nil {
		return err
	}
	return await(ctx, "the controller manager", func() error {
		return c.api.Get(ctx, "/api/v1/namespaces/default/serviceaccounts/default", nil)
	}, filepath.Join(c.dir, "kube-controller-manager.log"))
}

// server runs a program of Kubernetes in the cluster's version.
func (c *controlPlane) server(name string, args ...string) *exec.Cmd {
	return server(filepath.Join(c.bin, name), args...)
}

// server trades memory for processor time, which is what a small machine lacks.
func server(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "GOGC=200")
	return cmd
}

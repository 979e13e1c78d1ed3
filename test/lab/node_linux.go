package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/test/lab/dns"
	"davit.dev/davit/test/lab/standin"
)

//go:embed node.sh
var nodeScript []byte

// supervisorAttributes keep the terminal's signals from the supervisor, and its
// mounts from the machine.
func supervisorAttributes(nodes bool) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if nodes {
		attributes.Unshareflags = syscall.CLONE_NEWNS
	}
	return attributes
}

func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}

// makeHub makes the bridge that joins the nodes, and routes between them.
func (s *supervisor) makeHub() error {
	return errors.Join(
		s.ip("link add hub type bridge", "address add "+HubAddress+"/24 dev hub", "link set hub up"),
		os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0),
	)
}

func (s *supervisor) ip(commands ...string) error {
	for _, command := range commands {
		if err := s.run("ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

func (s *supervisor) startNodes(ctx context.Context, c *controlPlane) error {
	storage, err := s.makeStorage(c)
	if err != nil {
		return err
	}
	if err := s.serveNames(ctx, c); err != nil {
		return fmt.Errorf("cluster DNS: %w", err)
	}
	for i, n := range c.nodes {
		if err := s.startNode(c, &c.nodes[i]); err != nil {
			return fmt.Errorf("node %s: %w", n.name, err)
		}
	}
	go standin.EnforcePolicies(ctx, c.api, c.firewalls)
	gateway := " via " + c.nodes[0].address
	if err := s.ip("route add "+c.network.services()+gateway, "route add "+c.network.loadBalancers()+gateway); err != nil {
		return err
	}
	if err := s.startCSIControllers(ctx, c, storage.driver); err != nil {
		return err
	}
	if err := await(ctx, "the storage classes", func() error { return standin.CreateClasses(ctx, c.api) }); err != nil {
		return err
	}
	go standin.Run(ctx, c.api, standin.Options{Disks: storage.plain, DefaultNode: c.nodes[0].name, LoadBalancers: c.network.loadBalancers()})
	for _, n := range c.nodes {
		logs, err := filepath.Glob(filepath.Join(n.dir, "*.log"))
		if err != nil {
			return err
		}
		if err := await(ctx, "node "+n.name, func() error { return schedulable(ctx, c, n) }, logs...); err != nil {
			return err
		}
		if err := s.registerDrivers(ctx, c, n, storage.driver); err != nil {
			return err
		}
	}
	return nil
}

// serveNames runs the cluster's DNS on an address of its own in the hub.
func (s *supervisor) serveNames(ctx context.Context, c *controlPlane) error {
	if err := s.ip("address add " + c.network.nameServer() + "/32 dev hub"); err != nil {
		return err
	}
	conn, err := net.ListenPacket("udp", c.network.nameServer()+":53")
	if err != nil {
		return err
	}
	s.onStop(conn.Close)
	go dns.Serve(ctx, conn, c.api)
	return nil
}

// startNode runs node.sh as the first process of new namespaces. Killing it ends
// every process and mount of the node.
func (s *supervisor) startNode(c *controlPlane, n *node) error {
	if err := os.Mkdir(n.dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(n.dir, "node.sh"), nodeScript, 0o644); err != nil {
		return err
	}
	groups, err := makeCgroups(n.name)
	s.onStop(groups.remove)
	if err != nil {
		return err
	}
	// A cgroup namespace is rooted where its first process is, so that one waits to be moved.
	cmd := server("sh", "-c", "read -r moved && exec unshare --cgroup sh node.sh")
	cmd.Env = append(cmd.Env,
		"PATH="+c.bin+":"+os.Getenv("PATH"),
		"LAB="+s.Dir, "CLUSTER="+c.dir, "NODE="+n.name, "ADDRESS="+n.address, "HUB="+HubAddress, "LAB_RANGE="+labRange,
		"NAME_SERVER="+n.network.nameServer(), "DOMAIN="+dns.Domain,
		"NODE_PODS="+n.pods, "CLUSTER_PODS="+n.network.pods(), "HIERARCHIES="+strings.Join(groups.hierarchies, " "))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := s.spawn(n.dir, cmd); err != nil {
		return err
	}
	n.pid = cmd.Process.Pid
	err = errors.Join(groups.add(cmd.Process.Pid), s.ip(
		"link add "+n.name+" type veth peer name eth0 netns "+strconv.Itoa(cmd.Process.Pid),
		"link set "+n.name+" master hub up",
		"route add "+n.pods+" via "+n.address,
	))
	if err != nil {
		return err
	}
	c.firewalls = append(c.firewalls, n.firewall(cmd.Process.Pid))
	_, err = io.WriteString(stdin, "\n")
	return err
}

func schedulable(ctx context.Context, c *controlPlane, n node) error {
	var live corev1.Node
	if err := c.api.Get(ctx, "/api/v1/nodes/"+n.name, &live); err != nil {
		return err
	}
	if len(live.Spec.Taints) > 0 {
		return fmt.Errorf("it has the taint %s", live.Spec.Taints[0].Key)
	}
	return nil
}

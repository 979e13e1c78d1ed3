// Package lab runs real Kubernetes clusters on one machine, with no container
// engine and no registry.
//
// A lab is one supervisor process, which is the calling program started again
// (see Init), and its children. Control planes are plain processes. Nodes have
// namespaces of their own and are bridged to the supervisor's network namespace,
// the hub, which has no route out. Clients must run in the hub too.
package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/netns"
)

const (
	// DirEnv names the folder of a running lab, for tests to share.
	DirEnv = "DAVIT_LAB"
	// ContextsEnv names two kubeconfig contexts for tests to use in place of a lab.
	ContextsEnv = "DAVIT_TEST_CONTEXTS"
	// KubernetesEnv gives the usual clusters a version. With two, such as
	// 1.29.4,1.34.3, the first is that of c1 and api1, and the second that of c2 and api2.
	KubernetesEnv = "DAVIT_LAB_KUBERNETES"
)

// Cluster describes one cluster.
type Cluster struct {
	// Name is the kubeconfig context.
	Name string
	// Nodes is 0 for a control plane alone.
	Nodes int
	// Kubernetes is a version such as 1.29.4. The default is what programs.Find gives.
	Kubernetes string
	// APIServerFlags are added to the defaults, and override them.
	APIServerFlags []string
}

// The usual clusters. The first has two nodes, so that placement matters.
var (
	WithNodes    = []Cluster{{Name: "c1", Nodes: 2, Kubernetes: firstVersion}, {Name: "c2", Nodes: 1, Kubernetes: secondVersion}}
	WithoutNodes = []Cluster{{Name: "api1", Kubernetes: firstVersion}, {Name: "api2", Kubernetes: secondVersion}}

	firstVersion, secondVersion = chosenVersions()
)

func chosenVersions() (first, second string) {
	first, second, two := strings.Cut(os.Getenv(KubernetesEnv), ",")
	if !two {
		second = first
	}
	return first, second
}

// Options say what lab to start.
type Options struct {
	// Dir must not exist, or be left from an earlier lab. It is removed when the
	// lab stops. The default is a temporary folder.
	Dir      string
	Clusters []Cluster
	// Detach lets the lab outlive this process.
	Detach bool
}

// A Lab is a running lab.
type Lab struct {
	Options
	// PID is the supervisor's.
	PID int
	// lifeline is closed by the kernel if this process dies, which stops the lab.
	lifeline io.Closer
}

const (
	stateFile   = "lab.json"
	controlFile = "control.sock"
	readyReply  = "ready"
)

// CanRunNodes returns why this machine cannot run a node, or nil.
func CanRunNodes() error {
	if err := netns.Check(); err != nil {
		return err
	}
	return checkCgroups()
}

// Start returns when every cluster is ready. For clusters with nodes, the
// process must have called netns.Isolate.
func Start(opts Options) (*Lab, error) {
	l := &Lab{Options: opts}
	if l.hasNodes() && !netns.Inside() {
		return nil, errors.New("a lab with nodes must start in a network namespace of its own")
	}
	if err := l.makeDir(); err != nil {
		return nil, err
	}
	err := l.prepare()
	if err == nil {
		err = l.launch()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting the lab: %w", err), os.RemoveAll(l.Dir))
	}
	return l, nil
}

func (l *Lab) makeDir() (err error) {
	if l.Dir == "" {
		l.Dir, err = os.MkdirTemp("", "davit-lab-")
		return err
	}
	if l.Dir, err = filepath.Abs(l.Dir); err != nil {
		return err
	}
	if _, err := Open(l.Dir); err == nil {
		return fmt.Errorf("a lab is already running in %s: stop it with `lab down`", l.Dir)
	}
	if _, err := readState(l.Dir); err == nil {
		if err := os.RemoveAll(l.Dir); err != nil {
			return err
		}
	}
	return os.Mkdir(l.Dir, 0o700)
}

func (l *Lab) launch() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := l.writeState(); err != nil {
		return err
	}
	log, err := os.Create(l.path("supervisor.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(self, supervisorArg, l.Dir)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = l.Dir, log, supervisorAttributes(l.hasNodes())
	if l.lifeline, err = cmd.StdinPipe(); err != nil {
		return err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	l.PID = cmd.Process.Pid
	if reply, err := io.ReadAll(stdout); err != nil || string(reply) != readyReply {
		return errors.Join(fmt.Errorf("%s%s", reply, tail(log.Name())), err, cmd.Wait())
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// Open finds the lab that runs in a folder.
func Open(dir string) (*Lab, error) {
	conn, err := net.Dial("unix", filepath.Join(dir, controlFile))
	if err != nil {
		return nil, fmt.Errorf("no lab is running in %s: start one with `go run ./hack/lab up`", dir)
	}
	defer conn.Close()
	return readState(dir)
}

// Enter restarts the program where it can reach the clusters, if it is not
// there yet, and returns in the new run.
func (l *Lab) Enter() error {
	if !l.hasNodes() {
		return nil
	}
	return netns.Join(l.PID)
}

// Stop returns when the lab's processes, mounts and files are gone.
func (l *Lab) Stop() error {
	conn, err := net.Dial("unix", l.path(controlFile))
	if err != nil {
		return fmt.Errorf("stopping the lab: %w", err)
	}
	defer conn.Close()
	if _, err := conn.Write([]byte{0}); err != nil {
		return err
	}
	problem, err := io.ReadAll(conn)
	if len(problem) > 0 {
		return fmt.Errorf("stopping the lab: %s", problem)
	}
	return err
}

// Kubeconfig is the path of a file with an administrator's context for each cluster.
func (l *Lab) Kubeconfig() string { return l.path("kubeconfig") }

// Bin is a folder with the programs that the lab runs, kubectl among them.
func (l *Lab) Bin() string { return l.path("bin") }

// kubernetesBin is a folder with the programs of Kubernetes, in a cluster's version.
func (l *Lab) kubernetesBin(c Cluster) string { return l.path("bin-" + c.Name) }

// Holds tells the CSI driver of every cluster what to hold.
func (l *Lab) Holds() csi.Holds { return csi.Holds(l.path("holds")) }

// Has reports whether the lab has a cluster of that name.
func (l *Lab) Has(name string) bool {
	return slices.ContainsFunc(l.Clusters, func(c Cluster) bool { return c.Name == name })
}

func (l *Lab) hasNodes() bool {
	return slices.ContainsFunc(l.Clusters, func(c Cluster) bool { return c.Nodes > 0 })
}

func (l *Lab) path(elem ...string) string { return filepath.Join(l.Dir, filepath.Join(elem...)) }

func (l *Lab) writeState() error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(l.path(stateFile), data, 0o600)
}

func readState(dir string) (*Lab, error) {
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, err
	}
	var l Lab
	return &l, json.Unmarshal(data, &l)
}

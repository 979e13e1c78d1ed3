// Package labtest gives tests real clusters.
//
// Clusters start when a test first asks for them, and stop when the package's
// tests end. With DAVIT_LAB set, those of that running lab are used instead.
// With DAVIT_TEST_CONTEXTS=A,B, Clusters returns those two kubeconfig contexts.
// Under -short, a test that asks for a cluster or for the binary skips.
package labtest

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"davit.dev/davit/test/lab"
	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/netns"
)

// These are set by Main, before any test runs.
var (
	scratch string
	// shared is the lab that DAVIT_LAB names, if any.
	shared *lab.Lab
	// given is the user's own kubeconfig, if DAVIT_TEST_CONTEXTS is set.
	given *clientcmdapi.Config
	// noNodes is why no node can be started, if so.
	noNodes error
)

var (
	mu      sync.Mutex // guards the two below
	started []*lab.Lab
	handed  []*clientcmdapi.Config
)

// Main runs a package's tests, and must be all of its TestMain. Where nodes can
// run, the tests have the lab's network and no other.
func Main(m *testing.M) {
	lab.Init()
	flag.Parse()
	err := setUp()
	code := 1
	if err == nil {
		code = m.Run()
		err = tearDown()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "labtest:", err)
		code = 1
	}
	os.Exit(code)
}

func setUp() (err error) {
	switch {
	case testing.Short(): // no test will ask for a lab
	case os.Getenv(lab.ContextsEnv) != "":
		given, err = clientcmd.NewDefaultClientConfigLoadingRules().Load()
	case os.Getenv(lab.DirEnv) != "":
		if shared, err = lab.Open(os.Getenv(lab.DirEnv)); err == nil {
			err = shared.Enter()
		}
		if err == nil && !shared.Has(lab.WithNodes[0].Name) {
			noNodes = errors.Join(errors.New("the lab has control planes alone"), lab.CanRunNodes())
		}
	default:
		if noNodes = lab.CanRunNodes(); noNodes == nil {
			err = netns.Isolate()
		}
	}
	if err != nil {
		return err
	}
	if scratch, err = os.MkdirTemp("", "davit-test-"); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*clientcmdapi.NewConfig(), Kubeconfig())
}

func tearDown() error {
	err := os.RemoveAll(scratch)
	for _, l := range started {
		err = errors.Join(err, l.Stop())
	}
	return err
}

// lazily makes a value once for all tests. Each one that asks sees the error.
func lazily[T any](build func() (T, error)) func(testing.TB) T {
	once := sync.OnceValues(build)
	return func(t testing.TB) T {
		t.Helper()
		if scratch == "" {
			t.Fatal("the package needs: func TestMain(m *testing.M) { labtest.Main(m) }")
		}
		need.Long(t, "the lab")
		value, err := once()
		need.Available(t, err)
		return value
	}
}

// labWith returns the shared lab, or else starts one that lasts until Main ends.
func labWith(clusters ...lab.Cluster) (*lab.Lab, error) {
	if shared != nil {
		return shared, nil
	}
	l, err := lab.Start(lab.Options{Clusters: clusters})
	if err == nil {
		mu.Lock()
		defer mu.Unlock()
		started = append(started, l)
	}
	return l, err
}

func controlPlane(spec lab.Cluster) func(testing.TB) *Cluster {
	return lazily(func() (*Cluster, error) {
		l, err := labWith(spec)
		if err != nil {
			return nil, err
		}
		return fromLab(l, spec.Name)
	})
}

var (
	firstAPIServer  = controlPlane(lab.WithoutNodes[0])
	secondAPIServer = controlPlane(lab.WithoutNodes[1])
	withNodes       = lazily(startWithNodes)
	privateCount    atomic.Int32
)

// APIServer returns a control plane that tests share. Its controllers run, but
// it has no node, scheduler or StorageClass: pods and claims stay pending.
func APIServer(t testing.TB) *Cluster {
	t.Helper()
	return firstAPIServer(t)
}

// APIServers returns APIServer and another like it.
func APIServers(t testing.TB) (first, second *Cluster) {
	t.Helper()
	return firstAPIServer(t), secondAPIServer(t)
}

// Private starts a control plane like APIServer for this test alone, with any
// extra flags for kube-apiserver. It costs seconds of processor time.
func Private(t testing.TB, apiServerFlags ...string) *Cluster {
	t.Helper()
	return PrivateAt(t, lab.WithoutNodes[0].Kubernetes, apiServerFlags...)
}

// PrivateAt is Private with a version of Kubernetes, such as programs.OldestKubernetes.
func PrivateAt(t testing.TB, version string, apiServerFlags ...string) *Cluster {
	t.Helper()
	spec := lab.Cluster{Name: fmt.Sprintf("private%d", privateCount.Add(1)), Kubernetes: version, APIServerFlags: apiServerFlags}
	return lazily(func() (*Cluster, error) {
		l, err := lab.Start(lab.Options{Clusters: []lab.Cluster{spec}})
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() {
			if err := l.Stop(); err != nil {
				t.Error(err)
			}
		})
		c, err := fromLab(l, spec.Name)
		if err == nil {
			c.private = true
		}
		return c, err
	})(t)
}

// Clusters returns two clusters that run pods, and that tests share. In the lab
// the first has two nodes. It skips the test where no node can run.
func Clusters(t testing.TB) (first, second *Cluster) {
	t.Helper()
	p := nodes(t)
	return p.clusters[0], p.clusters[1]
}

// HostAddress returns the IP address to listen on for pods to reach this process.
func HostAddress(t testing.TB) string {
	t.Helper()
	if nodes(t).lab != nil {
		return lab.HubAddress
	}
	address := os.Getenv("DAVIT_TEST_HOST_ADDRESS")
	if address == "" {
		t.Skip("set DAVIT_TEST_HOST_ADDRESS to an address of this machine that pods can reach")
	}
	return address
}

type pair struct {
	clusters [2]*Cluster
	// lab is nil for given contexts.
	lab *lab.Lab
	// loads holds a func() error for each image, so that it is loaded once.
	loads sync.Map
}

func nodes(t testing.TB) *pair {
	t.Helper()
	if noNodes != nil {
		t.Skipf("this test runs pods, but %v", noNodes)
	}
	return withNodes(t)
}

func startWithNodes() (*pair, error) {
	if given != nil {
		return useGivenContexts()
	}
	l, err := labWith(lab.WithNodes...)
	if err != nil {
		return nil, err
	}
	p := &pair{lab: l}
	for i := range p.clusters {
		if p.clusters[i], err = fromLab(l, lab.WithNodes[i].Name); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func useGivenContexts() (p *pair, err error) {
	names := strings.Split(os.Getenv(lab.ContextsEnv), ",")
	if len(names) != 2 {
		return nil, fmt.Errorf("%s must name two contexts, such as kind-a,kind-b", lab.ContextsEnv)
	}
	p = &pair{}
	for i, name := range names {
		if p.clusters[i], err = handOut(given, name); err != nil {
			return nil, err
		}
	}
	return p, p.loadBusybox()
}

func fromLab(l *lab.Lab, context string) (*Cluster, error) {
	config, err := clientcmd.LoadFromFile(l.Kubeconfig())
	if err != nil {
		return nil, err
	}
	return handOut(config, context)
}

// Kubeconfig is the path of a file with the context of every Cluster that tests
// have been given so far, and no current one.
func Kubeconfig() string { return filepath.Join(scratch, "kubeconfig") }

// handOut makes a Cluster of one context, and adds it to Kubeconfig.
func handOut(all *clientcmdapi.Config, context string) (*Cluster, error) {
	config := all.DeepCopy()
	config.CurrentContext = context
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, err
	}
	restConfig, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	restConfig.QPS = -1
	mu.Lock()
	defer mu.Unlock()
	handed = append(handed, config)
	c := &Cluster{Config: restConfig, Context: context, Kubeconfig: fmt.Sprintf("%s-%d", Kubeconfig(), len(handed)), config: config}
	// Renamed into place, since other tests are reading it.
	next := Kubeconfig() + ".next"
	return c, errors.Join(
		clientcmd.WriteToFile(*config, c.Kubeconfig),
		clientcmd.WriteToFile(*lab.MergeKubeconfigs(handed...), next),
		os.Rename(next, Kubeconfig()),
	)
}

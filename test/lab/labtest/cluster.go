package labtest

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"davit.dev/davit/test/lab/csi"
	"davit.dev/davit/test/lab/need"
	"davit.dev/davit/test/lab/standin"
)

// Patience is how long a wait lasts before the test fails.
const Patience = 3 * time.Minute

// A Cluster is a way to reach an API server as one user.
type Cluster struct {
	// Config is shared: copy it before changing it.
	Config *rest.Config
	// Context names the cluster in both Kubeconfig files.
	Context string
	// Kubeconfig is the path of a file with this context alone, as the current one.
	Kubeconfig string

	config  *clientcmdapi.Config
	private bool
}

// API returns a plain client, for a test that asks too often to start kubectl each time.
func (c *Cluster) API(t testing.TB) *standin.Client {
	t.Helper()
	api, err := standin.NewClient(c.config)
	need.Available(t, err)
	return api
}

// Kubectl returns the standard output of a command that must succeed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.must(t, "", args...)
}

// TryKubectl is Kubectl for a command that may fail. The error has its messages.
func (c *Cluster) TryKubectl(t testing.TB, args ...string) (string, error) {
	t.Helper()
	return c.try(t, "", args...)
}

// Command returns a kubectl command that has not been started.
func (c *Cluster) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	global := []string{"--kubeconfig=" + c.Kubeconfig, "--cache-dir=" + c.Kubeconfig + ".cache"}
	cmd := exec.Command(need.Program(t, "kubectl"), append(global, args...)...)
	cmd.Env = append(cmd.Environ(), "GOGC=400", "KUBERC=off")
	return cmd
}

func (c *Cluster) try(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	var stderr strings.Builder
	cmd := c.Command(t, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl --context %s %s: %w\n%s", c.Context, strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func (c *Cluster) must(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := c.try(t, stdin, args...)
	if err != nil {
		t.Fatalf("%v%s", err, out)
	}
	return out
}

// Apply applies YAML or JSON on the server side. The namespace may be empty.
func (c *Cluster) Apply(t testing.TB, namespace, manifests string) {
	t.Helper()
	c.must(t, manifests, "apply", "--namespace="+namespace, "--server-side", "--force-conflicts", "--validate=false", "--filename=-")
}

// Exec runs a shell script, with -e, in a pod such as "db-0" or "deploy/web", and
// returns its standard output.
func (c *Cluster) Exec(t testing.TB, namespace, pod, script string) string {
	t.Helper()
	return c.Kubectl(t, "exec", "--namespace="+namespace, pod, "--", "sh", "-ec", script)
}

// WaitServed waits for definitions, given as kubectl takes them. A lone kubectl
// wait fails on one that is too new to have conditions.
func (c *Cluster) WaitServed(t testing.TB, definitions ...string) {
	t.Helper()
	Eventually(t, func() error {
		_, err := c.TryKubectl(t, append([]string{"wait", "--for=condition=Established", "--timeout=30s"}, definitions...)...)
		return err
	})
}

// WaitReady waits for pods or workloads, such as "pod/a" or "statefulset/db", to
// exist and be ready. A timeout shows the namespace's events.
func (c *Cluster) WaitReady(t testing.TB, namespace string, objects ...string) {
	t.Helper()
	for _, object := range objects {
		wait := []string{"rollout", "status"}
		if strings.HasPrefix(object, "pod/") {
			wait = []string{"wait", "--for=condition=Ready"}
		}
		Eventually(t, func() error {
			_, err := c.TryKubectl(t, append(wait, object, "--namespace="+namespace, "--timeout=30s")...)
			if err != nil {
				state, _ := c.TryKubectl(t, "get", "pods,pvc,events", "--namespace="+namespace)
				err = fmt.Errorf("%w%s", err, state)
			}
			return err
		})
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a unique DNS label of at most 30 characters that recalls the test.
func Name(t testing.TB) string {
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return strings.TrimLeft(name[:min(len(name), 23)]+"-", "-") + strings.ToLower(rand.Text()[:6])
}

// Namespace makes a namespace that is deleted when the test ends. Labels are
// written KEY=VALUE.
func (c *Cluster) Namespace(t testing.TB, labels ...string) string {
	t.Helper()
	name := Name(t)
	c.DeleteLater(t, "namespace/"+name)
	var pairs []string
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		pairs = append(pairs, fmt.Sprintf("%q: %q", key, value))
	}
	manifest := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q, "labels": {%s}}}`, name, strings.Join(pairs, ","))
	c.must(t, manifest, "create", "--raw=/api/v1/namespaces", "--filename=-")
	// No pod is admitted until then.
	c.awaitDefaultAccount(t, name)
	return name
}

func (c *Cluster) awaitDefaultAccount(t testing.TB, namespace string) {
	t.Helper()
	if !hasControllers() {
		return
	}
	api := c.API(t)
	Eventually(t, func() error {
		return api.Get(t.Context(), "/api/v1/namespaces/"+namespace+"/serviceaccounts/default", nil)
	})
}

// DeleteLater deletes cluster-scoped objects, such as "namespace/shop", when the
// test ends. They need not exist.
func (c *Cluster) DeleteLater(t testing.TB, objects ...string) {
	if c.private {
		return
	}
	t.Cleanup(func() {
		if _, err := c.TryKubectl(t, append([]string{"delete", "--ignore-not-found", "--wait=false"}, objects...)...); err != nil {
			t.Error(err)
		}
	})
}

// The lab's StorageClasses besides the default, for Class.
const (
	ImmediateClass = standin.ImmediateClass
	SharedClass    = standin.SharedClass
	SizedClass     = string(csi.Plain)
	SnapshotClass  = string(csi.Snapshots)
	GroupClass     = string(csi.Groups)
)

// Provisioner serves any StorageClass that a test makes in the lab.
const Provisioner = standin.Provisioner

// Class returns the name of one of the lab's StorageClasses. It skips the test
// in a given cluster that has none of that name.
func (c *Cluster) Class(t testing.TB, name string) string {
	t.Helper()
	if given != nil {
		if _, err := c.TryKubectl(t, "get", "storageclass", name); err != nil {
			t.Skip(err)
		}
	}
	return name
}

// Eventually retries check until it returns nil, or fails with its last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still, after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/test/lab/labtest"
)

// These tests need no nodes. Pods stay pending, so a cutover gets as far as
// Starting, and a finalizer makes a pod slow to stop.

const statelessLedger = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: ledger}, spec: {replicas: %d, selector: {matchLabels: {app: ledger}},
  template: {metadata: {labels: {app: ledger}}, spec: {containers: [{name: c, image: x}]}}}}`

func newNodelessMove(t *testing.T, from, to *labtest.Cluster) *move {
	t.Helper()
	m := &move{T: t, davit: newDavit(t), from: from, to: to, name: labtest.Name(t), source: from.Namespace(t), target: to.Namespace(t)}
	from.Apply(t, m.source, fmt.Sprintf(statelessLedger, 1))
	return m
}

// holdPod keeps the source's pod from ending, until the function that it returns is called.
func (m *move) holdPod() (release func()) {
	var pod string
	labtest.Eventually(m.T, func() (err error) {
		pod, err = m.from.TryKubectl(m.T, "get", "-n", m.source, "pods", "-o", "jsonpath={.items[0].metadata.name}")
		return err
	})
	finalizers := func(list string) {
		m.from.Kubectl(m.T, "patch", "-n", m.source, "pod/"+pod, "--type=merge", "-p", `{"metadata":{"finalizers":`+list+`}}`)
	}
	finalizers(`["example.com/hold"]`)
	return func() { finalizers("null") }
}

func (m *move) sourceHas(what, path, want string) func() error {
	return func() error {
		if got := m.from.Kubectl(m.T, "get", "-n", m.source, what, "-o", "jsonpath="+path); got != want {
			return fmt.Errorf("%s of %s is %q, want %q", path, what, got, want)
		}
		return nil
	}
}

func TestMigrateNeverRunsBothSides(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	from.Apply(t, m.source, `{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly},
  spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}}`)
	to.Apply(t, m.target, fmt.Sprintf(statelessLedger, 0))

	t.Log("something starts a workload again before the destination has started")
	release := m.holdPod()
	cutover := m.davit.start(m.args("cutover", m.choices("--existing-resource-policy=update")...)...).until(m.sourceHas("cronjob/nightly", "{.spec.suspend}", "true"))
	from.Kubectl(t, "patch", "-n", m.source, "cronjob/nightly", "-p", `{"spec":{"suspend":false}}`)
	release()
	cutover.wait().wantCode(1).wantText("nightly runs at the source again", "started again at the source")
	m.wantReplicas("1", "0")

	t.Log("a second migration does not start what the first has moved")
	m.run("cutover", "--timeout=1ms", "-o=json").wantCode(3).wantFinding(report.CutoverUnfinished, report.Gap)
	m.wantReplicas("0", "1")
	second := m.in(t)
	second.name += "-2"
	second.run("cutover", m.choices()...).wantCode(2).wantText("was stopped by migration/" + m.name)

	t.Log("an unfinished cutover takes no claim that it has not copied")
	bindClaim(t, from, m.source, "nfs: {server: files.invalid, path: /late}")
	m.run("cutover").wantCode(2).wantText("data was not copied by this cutover")
	m.run("cutover", "--skip-volumes", m.source+"/data").wantCode(2).wantText("data was not copied by this cutover")
	from.Kubectl(t, "delete", "-n", m.source, "pvc/data")

	t.Log("an unfinished cutover is neither rehearsed, nor finished beside a running source")
	m.run("cutover", "--rsync-opt-extras=--dry-run").wantCode(2).wantText("cannot go on with rsync's --dry-run")
	from.Kubectl(t, "scale", "-n", m.source, "deploy/ledger", "--replicas=1")
	m.run("cutover").wantCode(2).wantText("ledger runs at the source again")

	t.Log("a rollback stops a workload that the cutover only updated")
	m.run("rollback", "--timeout=1ms").wantCode(3).wantText("RolledBack")
	m.wantReplicas("1", "0")
}

func TestMigrateMovesAllThatIsSelectedOrNothing(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	hidden := apiProxy(t, from, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/roles") {
			http.Error(w, "hidden", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
	m.davit = m.davit.withFile("hidden", `{apiVersion: v1, kind: Config, clusters: [{name: hidden, cluster: {server: "`+hidden[1]+`"}}],
  contexts: [{name: hidden, context: {cluster: hidden}}]}`)
	m.davit = m.davit.withEnv("KUBECONFIG=" + labtest.Kubeconfig() + string(filepath.ListSeparator) + filepath.Join(m.davit.Home, "hidden"))

	m.run("cutover", m.choices("--from-context=hidden")...).wantCode(2).wantText("--allow "+string(report.ObjectsForbidden), "roles")
	m.wantReplicas("1", "")
}

func TestMigrateRollsBackWhenOneSideIsGone(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	m.run("cutover", m.choices("--timeout=1ms")...).wantCode(3)

	t.Log("without the destination it takes --force, and a later rollback stops that side")
	m.run("rollback", "--to-context", from.Context).wantCode(2).wantText("goes to the cluster at", "--force")
	m.run("rollback", "--to-context=gone", "--force", "--timeout=1ms", "-o=json").wantCode(3).wantFinding(report.DestinationNotDown, report.Warning)
	m.wantReplicas("1", "1")
	m.run("rollback").wantCode(0)
	m.wantReplicas("1", "0")

	t.Log("--force is laid over a Migration's file")
	m.run("cutover", "--timeout=1ms").wantCode(3)
	m.davit.withFile("move.yaml", "{apiVersion: davit.dev/v1alpha1, kind: Migration, metadata: {name: move}, spec: {}}")
	m.run("rollback", "-f=move.yaml", "--to-context=gone").wantCode(2)
	m.run("rollback", "-f=move.yaml", "--to-context=gone", "--force", "--timeout=1ms", "-o=json").wantCode(3).wantFinding(report.DestinationNotDown, report.Warning)
	m.run("rollback").wantCode(0)

	t.Log("without the source's workloads it would leave the app running nowhere")
	m.run("cutover", "--timeout=1ms").wantCode(3)
	from.Kubectl(t, "delete", "-n", m.source, "deploy/ledger")
	m.run("rollback").wantCode(2).wantText("would run nowhere")
	m.wantReplicas("", "1")
}

func TestMigrateBringsTheSourceBackWhenItsTerminalIsLost(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	defer m.holdPod()()
	terminal, output, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := exec.CommandContext(t.Context(), labtest.Binary(t), m.args("cutover", m.choices()...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = m.davit.env, output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	labtest.Eventually(t, m.sourceHas("deploy/ledger", "{.spec.replicas}", "0"))
	_ = terminal.Close()
	// Under nohup, which davit inherits, a hang-up is meant to be ignored.
	ending := syscall.SIGHUP
	if signal.Ignored(ending) {
		ending = syscall.SIGTERM
	}
	if err := cmd.Process.Signal(ending); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v, want exit 1", err)
	}
	m.wantReplicas("1", "")
	if r := m.ok("status"); r.Phase != record.Staged {
		t.Errorf("the phase is %s", r.Phase)
	}
}

func TestMigrateStopsTheNamedOperatorOnEachSide(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	home := from.Namespace(t)
	to.DeleteLater(t, "namespace/"+home)
	to.Kubectl(t, "create", "namespace", home)
	operators := m.in(t)
	operators.source, operators.target = home, home
	from.Apply(t, home, fmt.Sprintf(statelessLedger, 1))
	to.Apply(t, home, fmt.Sprintf(statelessLedger, 1))
	set := filepath.Join(t.TempDir(), "set.yaml")
	if err := os.WriteFile(set, []byte(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: app}, spec: {
  resourceSelectors: [{apiVersion: apps/v1, kinds: [Deployment]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: `+home+`, name: ledger}]}}`), 0o600); err != nil {
		t.Fatal(err)
	}

	m.run("cutover", m.choices("--resource-set", set, "--timeout=1ms")...).wantCode(3)
	operators.wantReplicas("0", "1")
	m.run("rollback", "--timeout=1ms").wantCode(3)
	operators.wantReplicas("1", "0")
	m.run("cutover", "--timeout=1ms").wantCode(3)
	operators.wantReplicas("0", "1")
}

// bindClaim gives a namespace the claim "data", bound to a volume that nothing ever mounts.
func bindClaim(t *testing.T, c *labtest.Cluster, namespace, volumeSource string) {
	t.Helper()
	c.DeleteLater(t, "pv/"+namespace)
	c.Apply(t, namespace, strings.NewReplacer("NAME", namespace, "SOURCE", volumeSource).Replace(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: NAME}, spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, SOURCE,
  claimRef: {namespace: NAME, name: data}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: NAME, storageClassName: "", `+smallClaim+`}}`))
	c.Kubectl(t, "wait", "-n", namespace, "pvc/data", "--for=jsonpath={.status.phase}=Bound", "--timeout=3m")
}

func TestMigrateRefusesWhatWouldHarmData(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	const export = "nfs: {server: files.invalid, path: /shop}"
	bindClaim(t, from, m.source, export)
	bindClaim(t, to, m.target, export)
	plan := func(flags ...string) *result { return m.run("cutover", m.choices(append(flags, "--dry-run")...)...) }

	t.Log("a destination claim that is the source's storage")
	plan("--overwrite").wantCode(2).wantText("would write to the source")
	plan("--skip-volumes", m.source+"/data").wantCode(0)

	t.Log("a destination claim of someone else's")
	m.target = to.Namespace(t)
	bindClaim(t, to, m.target, "nfs: {server: files.invalid, path: /other}")
	plan().wantCode(2).wantText("this migration did not create it", "--overwrite")
	plan("--overwrite", "-o=json").wantCode(0).wantFinding(report.ClaimOverwritten, report.Note)

	t.Log("a deleted claim that only the app's pod keeps alive")
	from.Apply(t, m.source, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: x}],
    volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}}`)
	from.Kubectl(t, "wait", "-n", m.source, "pod/db-0", "--for=create", "--timeout=3m")
	// Kubernetes protects a claim only for a pod that has a node, so a finalizer stands in.
	from.Kubectl(t, "patch", "-n", m.source, "pvc/data", "--type=merge", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	defer from.Kubectl(t, "patch", "-n", m.source, "pvc/data", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	from.Kubectl(t, "delete", "-n", m.source, "pvc/data", "--wait=false")
	plan().wantCode(2).wantText("goes with its data once its pods stop")
}

func TestMigrateRefusesToLeaveAPartOfTheAppBehind(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := newNodelessMove(t, from, to)
	from.Apply(t, m.source, `{apiVersion: v1, kind: Pod, metadata: {name: bare, annotations: {backup.velero.io/backup-volumes: cache}}, spec: {
  containers: [{name: c, image: x, volumeMounts: [{name: cache, mountPath: /cache}, {name: host, mountPath: /host}]}],
  volumes: [{name: cache, emptyDir: {}}, {name: host, hostPath: {path: /srv/shop}}]}}`)
	refused := m.run("cutover", m.choices("-o=json")...).wantCode(2)
	for _, code := range []report.Code{report.PodLeftRunning, report.PodVolumeNotMoved, report.HostPathLeftOut} {
		refused.wantFinding(code, report.Gap)
	}
	m.wantReplicas("1", "")

	m.ok("plan", m.choices("--allow=pod-left-running,pod-volume-not-moved,host-path-left-out")...)
	m.run("cutover", "--timeout=1ms", "-o=json").wantCode(3).wantFinding(report.PodLeftRunning, report.Note)
	m.wantReplicas("0", "1")
}

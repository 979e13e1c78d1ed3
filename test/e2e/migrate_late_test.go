package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// A lateRequest is a write that has left davit, and reaches the server only when the test says so.
type lateRequest struct {
	flags  []string
	caught atomic.Pointer[func()]
}

func delayWrite(t *testing.T, c *labtest.Cluster, method, path string) *lateRequest {
	t.Helper()
	late := &lateRequest{}
	late.flags = apiProxy(t, c, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, path) || r.URL.Query().Has("dryRun") {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		kept := r.Clone(context.WithoutCancel(r.Context()))
		kept.Body = io.NopCloser(bytes.NewReader(body))
		late.caught.Store(new(func() { next.ServeHTTP(httptest.NewRecorder(), kept) }))
		<-r.Context().Done()
	})
	return late
}

func (l *lateRequest) sent() error {
	if l.caught.Load() == nil {
		return errors.New("the request has not come")
	}
	return nil
}

func (l *lateRequest) deliver() { (*l.caught.Load())() }

func TestAWriteThatArrivesAfterARollbackLeavesOnlyTheSourceRunning(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	for name, write := range map[string]struct {
		method, path string
		atSource     bool
	}{
		"a stop":   {http.MethodPatch, "/cronjobs/nightly", true},
		"a create": {http.MethodPost, "/cronjobs", false},
		"a start":  {http.MethodPatch, "/cronjobs/nightly", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newNodelessMove(t, c, c)
			namespace := m.target
			if write.atSource {
				namespace = m.source
			}
			// No controller writes to it, so only davit can outdate its version.
			c.Apply(t, m.source, `{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly},
  spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}}}`)
			wantRunning := func(source, target bool) {
				t.Helper()
				for namespace, want := range map[string]bool{m.source: source, m.target: target} {
					suspend := c.Kubectl(t, "get", "-n", namespace, "cronjob/nightly", "--ignore-not-found", "-o", "jsonpath={.spec.suspend}")
					if got := suspend == "false"; got != want {
						t.Errorf("the CronJob in %s runs: %t, want %t", namespace, got, want)
					}
				}
			}
			late := delayWrite(t, c, write.method, namespace+write.path)
			m.davit.start(m.args("cutover", m.choices(late.flags...)...)...).until(late.sent).kill()
			m.run("rollback", "--timeout=1ms")
			late.deliver()
			wantRunning(true, false)

			m.run("cutover", "--timeout=1ms").wantCode(3) // No pod gets ready here.
			wantRunning(false, true)
			m.wantReplicas("0", "1")
		})
	}
}

func TestAPodThatArrivesAfterARollbackIsNotScheduled(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	t.Parallel()
	c := labtest.APIServer(t)
	m := newNodelessMove(t, c, c)
	c.Apply(t, m.source, `{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {containers: [{name: c, image: x}]}}`)
	gates := func() string {
		return c.Kubectl(t, "get", "-n", m.target, "pod/bare", "-o", "jsonpath={.spec.schedulingGates}")
	}
	late := delayWrite(t, c, http.MethodPost, m.target+"/pods")
	m.davit.start(m.args("cutover", m.choices(append(late.flags, "--allow=pod-left-running")...)...)...).until(late.sent).kill()
	m.run("rollback", "--timeout=1ms")
	if late.deliver(); gates() == "" {
		t.Error("the pod can run at the destination")
	}
	if m.run("cutover", "--timeout=1ms").wantCode(3); gates() != "" {
		t.Errorf("after another cutover the pod has the gates %s", gates())
	}
}

func TestAWorkloadThatIsCreatedStoppedEndsAsItWas(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	m := newNodelessMove(t, c, c)
	const pod = `{metadata: {labels: {app: NAME}}, spec: {MORE containers: [{name: c, image: x}]}}`
	const batch = `{spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}`
	for name, w := range map[string]struct{ kind, spec, pod string }{
		"paused":   {kind: "Deployment", spec: "replicas: 2, paused: true,"},
		"scaled":   {kind: "Deployment"},
		"anywhere": {kind: "DaemonSet"},
		"chosen":   {kind: "DaemonSet", pod: "nodeSelector: {disk: ssd},"},
		"db": {kind: "StatefulSet",
			spec: "replicas: 2, ordinals: {start: 3}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},"},
	} {
		c.Apply(t, m.source, strings.NewReplacer("NAME", name, "MORE", w.pod).Replace(`{apiVersion: apps/v1, kind: `+w.kind+
			`, metadata: {name: NAME}, spec: {`+w.spec+` selector: {matchLabels: {app: NAME}}, template: `+pod+`}}`))
	}
	c.Apply(t, m.source, `{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: `+batch+`}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 0 30 2 *", jobTemplate: {spec: {template: `+batch+`}}}}`)
	c.Kubectl(t, "scale", "-n", m.source, "deploy/scaled", "--replicas=3") // An autoscaler writes to the same subresource.
	describe := func(namespace string) string {
		const fields = `{.spec.replicas} {.spec.paused} {.spec.suspend} {.spec.ordinals} {.spec.persistentVolumeClaimRetentionPolicy} ` +
			`{.spec.template.spec.nodeSelector} {.metadata.annotations.davit\.dev/stopped} ` +
			`{.metadata.managedFields[?(@.operation=="Apply")].fieldsV1} {.metadata.managedFields[?(@.manager=="davit")].fieldsV1}`
		return c.Kubectl(t, "get", "-n", namespace, "deploy,ds,sts,job,cronjob", "--show-managed-fields",
			"-o", `jsonpath={range .items[*]}{.metadata.name} `+fields+`{"\n"}{end}`)
	}
	want := describe(m.source)
	m.run("cutover", m.choices("--timeout=1ms")...).wantCode(3) // No pod gets ready here.
	if got := describe(m.target); got != want {
		t.Errorf("the destination has\n%s\nand the source had\n%s", got, want)
	}
}

func TestARollbackSaysWhenAnOperatorMayRunTheDestination(t *testing.T) {
	need.Slow(t, "waits for a lease or a timeout to run out")
	t.Parallel()
	c := labtest.APIServer(t)
	m := newNodelessMove(t, c, c)
	group := m.name + ".example.com"
	c.DeleteLater(t, "crd/engines."+group)
	c.Apply(t, "", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: engines.%s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Engine, plural: engines},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group))
	c.WaitServed(t, "crd/engines."+group)
	c.Apply(t, m.source, `{apiVersion: `+group+`/v1, kind: Engine, metadata: {name: main}}`)
	rollBack := func(wantGap bool) {
		t.Helper()
		r := m.run("rollback", "--timeout=1ms", "-o=json")
		if gaps := r.Report.Findings.With(report.BothRunning).Of(report.Gap); len(gaps) > 0 != wantGap {
			t.Fatalf("want the gap: %t, from %v", wantGap, r)
		}
	}

	late := delayWrite(t, c, http.MethodPost, m.target+"/engines")
	m.davit.start(m.args("cutover", m.choices(late.flags...)...)...).until(late.sent).kill()
	rollBack(true)

	t.Log("the create arrives, and the operator runs a pod for it")
	late.deliver()
	uid := c.Kubectl(t, "get", "-n", m.target, "engines."+group+"/main", "-o", "jsonpath={.metadata.uid}")
	c.Apply(t, m.target, `{apiVersion: v1, kind: Pod, spec: {containers: [{name: c, image: x}]}, metadata: {name: engine,
  ownerReferences: [{apiVersion: `+group+`/v1, kind: Engine, name: main, uid: `+uid+`, controller: true}]}}`)
	rollBack(true)
	c.Kubectl(t, "delete", "-n", m.target, "pod/engine")
	rollBack(false)
}

// A backup or a restore takes the same lease, so neither works on a claim while a migration does.
func TestAMigrationWaitsForTheLeasesOfItsClaims(t *testing.T) {
	need.Slow(t, "waits for a lease or a timeout to run out")
	t.Parallel()
	from, to := labtest.Clusters(t)
	m := newMove(t, from, to, smallClaim, asUser)
	to.Kubectl(t, "create", "namespace", m.target)
	for _, side := range []struct {
		cluster   *labtest.Cluster
		namespace string
	}{{to, m.target}, {from, m.source}} {
		release := holdClaimLease(t, side.cluster, side.namespace, "data")
		m.run("cutover", m.choices("--timeout=1ms")...).wantText("is in use by", "a test")
		release()
		m.wantReplicas("1", "")
		m.atSource("! grep -q farewell /data/ledger")
	}

	m.atSource("touch /tmp/hold")
	pod := from.Kubectl(t, "get", "-n", m.source, "pods", "-l", "app=ledger", "-o", "jsonpath={.items[0].metadata.name}")
	leases := func() string {
		list := func(c *labtest.Cluster, namespace string) string {
			return c.Kubectl(t, "get", "-n", namespace, "lease/davit-claim-data", "--ignore-not-found", "-o", "jsonpath={.spec.holderIdentity}")
		}
		return fmt.Sprint(list(from, m.source) != "", list(to, m.target) != "")
	}
	cutover := m.davit.start(m.args("cutover")...).until(m.sourceHas("deploy/ledger", "{.spec.replicas}", "0"))
	if got := leases(); got != "true true" {
		t.Errorf("while the app stops, the claims are held: %s", got)
	}
	_, _ = from.TryKubectl(t, "exec", "-n", m.source, pod, "--", "rm", "/tmp/hold") // The pod may end before it answers.
	if cutover.wait().wantCode(0); leases() != "false false" {
		t.Errorf("after the cutover, the claims are held: %s", leases())
	}
}

func holdClaimLease(t *testing.T, c *labtest.Cluster, namespace, claim string) (release func()) {
	t.Helper()
	client, err := cluster.New(c.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	hold, err := lease.Acquire(t.Context(), client, lease.Request{Subjects: lease.Claims(object.ClaimKey(namespace, claim)), Purpose: "a test"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hold.Release)
	return hold.Release
}

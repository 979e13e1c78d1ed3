package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/test/lab/labtest"
)

// A move is one app and its migration. The app appends numbered records to
// /data/ledger for as long as it runs, and is slow to stop while it has /tmp/hold.
type move struct {
	*testing.T
	davit        *davit
	from, to     *labtest.Cluster
	name, source string
	target       string
}

const ledgerApp = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {%s}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ledger}
spec:
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      terminationGracePeriodSeconds: 300
      securityContext: {%s}
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
      - name: app
        image: ` + labtest.Busybox + `
        volumeMounts: [{name: data, mountPath: /data}]
        command: [sh, -c]
        args:
        - |
          trap stopping=1 TERM
          touch /data/ledger
          n=$(wc -l </data/ledger)
          while [ -z "$stopping" -o -e /tmp/hold ]; do n=$((n+1)); echo "$n $HOSTNAME" >>/data/ledger; sleep 0.2; done
          echo "$((n+1)) farewell" >>/data/ledger
`

const (
	smallClaim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 64Mi}}"
	asUser     = "runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000"
)

func newMove(t *testing.T, from, to *labtest.Cluster, claim, security string, labels ...string) *move {
	t.Helper()
	m := &move{T: t, davit: newDavit(t).withMovers(), from: from, to: to, name: labtest.Name(t), target: labtest.Name(t)}
	m.source = from.Namespace(t, labels...)
	to.DeleteLater(t, "namespace/"+m.target)
	from.Apply(t, m.source, fmt.Sprintf(ledgerApp, claim, security))
	from.WaitReady(t, m.source, "deploy/ledger")
	return m
}

func (m *move) in(t *testing.T) *move {
	c := *m
	c.T, c.davit = t, m.davit.in(t)
	return &c
}

// args keeps the record in the app's namespace, which goes when the test ends.
func (m *move) args(step string, more ...string) []string {
	return slices.Concat([]string{
		"migrate", step, m.name, "--from-context", m.from.Context, "--to-context", m.to.Context, "--record-namespace", m.source,
	}, more)
}

// choices select the app.
func (m *move) choices(more ...string) []string {
	return slices.Concat([]string{"-n", m.source, "--namespace-mappings", m.source + ":" + m.target}, smallMovers(), more)
}

// smallMovers keeps a migration's movers from filling the lab's nodes.
func smallMovers() (flags []string) {
	for _, pod := range []string{"--source-rsync-pod", "--target-rsync-pod", "--stunnel-pod"} {
		flags = append(flags, pod+"-cpu-requests=10m", pod+"-memory-requests=32Mi")
	}
	return flags
}

func (m *move) run(step string, more ...string) *result {
	m.Helper()
	return m.davit.run(m.args(step, more...)...)
}

func (m *move) ok(step string, more ...string) *migrate.Report {
	m.Helper()
	var r migrate.Report
	m.run(step, append(more, "-o", "json")...).wantCode(0).decode(&r)
	return &r
}

func wantWarning(t *testing.T, r *migrate.Report, code report.Code) {
	t.Helper()
	if len(r.Findings.With(code).Of(report.Warning)) == 0 {
		t.Errorf("want the warning %s among %q", code, r.Findings.Lines())
	}
}

func (m *move) atSource(script string) string {
	m.Helper()
	return m.from.Exec(m.T, m.source, "deploy/ledger", script)
}

func (m *move) atTarget(script string) string {
	m.Helper()
	return m.to.Exec(m.T, m.target, "deploy/ledger", script)
}

func (m *move) wantReplicas(source, target string) {
	m.Helper()
	replicas := func(c *labtest.Cluster, namespace string) string {
		return c.Kubectl(m.T, "get", "-n", namespace, "deploy/ledger", "--ignore-not-found", "-o", "jsonpath={.spec.replicas}")
	}
	if s, t := replicas(m.from, m.source), replicas(m.to, m.target); s != source || t != target {
		m.Fatalf("replicas: %q at the source and %q at the destination, want %q and %q", s, t, source, target)
	}
}

// wantWholeLedger checks that the destination has every record up to the last
// that the source wrote as it stopped.
func (m *move) wantWholeLedger(farewells int) {
	m.Helper()
	ledger := m.atTarget("cat /data/ledger")
	for i, line := range strings.Split(strings.TrimSpace(ledger), "\n") {
		if number, _, _ := strings.Cut(line, " "); number != strconv.Itoa(i+1) {
			m.Fatalf("record %d is %q", i+1, line)
		}
	}
	if got := strings.Count(ledger, "farewell"); got != farewells {
		m.Fatalf("the destination has the last record of %d stops, want %d", got, farewells)
	}
}

func (m *move) wantNoMovers() {
	m.Helper()
	for c, namespace := range map[*labtest.Cluster]string{m.from: m.source, m.to: m.target} {
		labtest.Eventually(m.T, func() error {
			if left := c.Kubectl(m.T, "get", "-n", namespace, "pods,services", "-l", "davit.dev/transient", "-o", "name"); left != "" {
				return fmt.Errorf("left behind: %s", left)
			}
			return nil
		})
	}
}

// status is a condition on what any other machine would see.
func (m *move) status(want func(*migrate.Report) bool) func() error {
	return func() error {
		var r migrate.Report
		result := m.run("status", "-o", "json")
		if result.decode(&r); result.Code != 0 || !want(&r) {
			return fmt.Errorf("not yet: %v", result)
		}
		return nil
	}
}

func (m *move) inPhase(phase record.Phase) func() error {
	return m.status(func(r *migrate.Report) bool { return r.Phase == phase })
}

// sending waits for a pass over at least so many files.
func (m *move) sending(files int64) func() error {
	return m.status(func(r *migrate.Report) bool {
		return len(r.Transfers) > 0 && r.Transfers[0].Progress != nil && r.Transfers[0].Progress.Bytes > 0 &&
			r.Transfers[0].Progress.TotalFiles >= files
	})
}

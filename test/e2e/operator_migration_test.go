package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

const toNewCluster = "destination: {kubeconfigSecretName: new-cluster}"

// leadTo makes the team the admin of a namespace of its name in another cluster,
// with the kubeconfig in the Secret "new-cluster".
func (m *team) leadTo(c *labtest.Cluster) *team {
	m.t.Helper()
	there := *m
	there.c, there.api = c, clientOf(m.t, c)
	c.DeleteLater(m.t, "namespace/"+m.namespace)
	c.Kubectl(m.t, "create", "namespace", m.namespace)
	there.bind("RoleBinding", "admin", "guest")
	m.kubeconfigSecret("new-cluster", c.As(m.t, m.namespace, "guest").Kubectl(m.t, "config", "view", "--flatten"))
	return &there
}

func (m *team) kubeconfigSecret(name, kubeconfig string) {
	m.t.Helper()
	m.c.Apply(m.t, m.namespace, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {kubeconfig: %q}}", name, kubeconfig))
}

// get returns the output of kubectl get in the team's namespace.
func (m *team) get(args ...string) string {
	m.t.Helper()
	return strings.TrimSpace(m.c.Kubectl(m.t, append([]string{"get", "-n", m.namespace, "--ignore-not-found"}, args...)...))
}

func (m *team) awaitField(object, path, want string) {
	m.t.Helper()
	labtest.Eventually(m.t, func() error {
		if got := m.get(object, "-o=jsonpath={"+path+"}"); got != want {
			return fmt.Errorf("%s of %s is %q, want %q:\n%s", path, object, got, want, m.get("migrations", "-o=wide"))
		}
		return nil
	})
}

func testMigrationSteps(t *testing.T, s *operatorSite) {
	m := s.team(t)
	there := m.leadTo(labtest.APIServer(t))
	step := func(name, fields string) string {
		return m.manifest("Migration", name, toNewCluster+", migrationName: move, step: "+name+", "+fields)
	}
	// A cutover that is queued behind a failed stage does not fall back on everything.
	doomed := func(name, fields string) string {
		return m.manifest("Migration", "doomed-"+name, toNewCluster+", migrationName: doomed, step: "+name+", "+fields)
	}
	s.c.Apply(t, m.namespace, doomed("stage", "includeResources: [nonesuch]")+doomed("cutover", ""))
	m.wantEnd("Migration", "doomed-cutover", failed, "Migration doomed-stage, which came before it, has failed")

	s.c.Apply(t, m.namespace, step("stage", "includeNames: [settings]")+step("cutover", "allowEmpty: true"))
	m.wantEnd("Migration", "stage", complete)
	m.wantEnd("Migration", "cutover", complete)
	m.awaitField("migration/cutover", ".status.migrationPhase", string(record.Completed))
	there.wantColour("blue")
	if secrets := there.get("secrets"); secrets != "" {
		t.Errorf("the cutover did not keep to the stage's selection:\n%s", secrets)
	}
	s.c.Apply(t, m.namespace, step("rollback", ""))
	m.wantEnd("Migration", "rollback", complete)
	m.awaitField("migration/rollback", ".status.migrationPhase", string(record.RolledBack))

	// The command line takes the same file, and shares the record.
	d := newDavit(t)
	run := func(command, file string, more ...string) *result {
		return d.withFile("move.yaml", file).run(append([]string{
			"migrate", command, "-f", "move.yaml", "--from-context", s.c.Context, "--to-context", there.c.Context,
		}, more...)...)
	}
	m.paint("red")
	run("cutover", step("cutover", "rsyncOptBwlimit: 7, rsyncStreams: 3"), "--rsync-streams=2", "-o=json").wantCode(0).
		wantText(`"rsync-opt-bwlimit": "7"`, `"rsync-streams": "2"`)
	there.wantColour("red")
	run("plan", step("plan", "endpointTpye: Route")).wantCode(2).wantText("move.yaml:5", `did you mean "endpointType"`)
}

func testSameStepBehindAFailure(t *testing.T, s *operatorSite) {
	m := s.team(t)
	fail := make(chan struct{})
	destination := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-fail:
		case <-t.Context().Done():
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	t.Cleanup(destination.Close)
	m.kubeconfigSecret("new-cluster", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
  users: [{name: u, user: {token: t}}],
  clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]}`, destination.URL))
	const stage = toNewCluster + ", migrationName: move, step: stage"
	m.apply("Migration", "first", stage+", includeNames: [settings]")
	m.apply("Migration", "second", stage)
	m.awaitField("migration/second", ".status.phase", string(v1alpha1.PhasePending))
	close(fail)
	m.wantEnd("Migration", "second", failed, "Migration first, which came before it, has failed")
}

func testMigratedSchedule(t *testing.T, s *operatorSite) {
	m := s.team(t)
	there := *m
	there.namespace += "-new"
	s.c.DeleteLater(t, "namespace/"+there.namespace)
	m.apply("Schedule", "rare", "schedule: '0 0 29 2 *'")
	d, contexts := newDavit(t), []string{"move", "--record-namespace", m.namespace, "--from-context", s.c.Context, "--to-context", s.c.Context}
	wantSuspended := func(source, destination string) {
		t.Helper()
		const field = "-o=jsonpath={.metadata.name}{.spec.suspend}"
		if old, moved := m.get("schedule/rare", field), there.get("schedule/rare", field); old != "rare"+source || moved != "rare"+destination {
			t.Errorf("the old Schedule is %q, and the moved one %q", old, moved)
		}
	}
	d.ok(append([]string{"migrate", "cutover", "-n", m.namespace, "--namespace-mappings", m.namespace + ":" + there.namespace}, contexts...)...)
	wantSuspended("true", "")
	d.ok(append([]string{"migrate", "rollback"}, contexts...)...)
	wantSuspended("", "true")
}

func testTenantMigrations(t *testing.T, s *operatorSite) {
	m, other := s.team(t), s.team(t)
	m.leadTo(labtest.APIServer(t))
	other.paint("green")
	other.kubeconfigSecret("only-theirs", "unread")
	trace := filepath.Join(t.TempDir(), "plugin-ran")
	m.kubeconfigSecret("plugin", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q}}],
  users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: touch, args: [%q]}}}]}`, s.c.Config.Host, trace))
	attempts := []struct{ name, fields, phrase string }{
		{"take", toNewCluster + ", namespaceMappings: {" + other.namespace + ": " + m.namespace + "}", "may not read"},
		{"plant", "includeNames: [settings], existingResourcePolicy: update, namespaceMappings: {" + m.namespace + ": " + other.namespace + "}", other.namespace},
		{"secret", "destination: {kubeconfigSecretName: only-theirs}", "no Secret only-theirs"},
		{"plugin", "destination: {kubeconfigSecretName: plugin}", "runs no plugin"},
	}
	var manifests string
	for _, a := range attempts {
		manifests += m.manifest("Migration", a.name, a.fields)
	}
	s.c.Apply(t, m.namespace, manifests)
	for _, a := range attempts {
		m.wantEnd("Migration", a.name, failed, a.phrase)
	}
	other.wantColour("green")
	if _, err := os.Stat(trace); err == nil {
		t.Error("the operator ran the kubeconfig's plugin")
	}
}

// heldApp has a pod on a node with no kubelet. It never ends, so a cutover waits with the app stopped.
const heldApp = `
{apiVersion: v1, kind: Node, metadata: {name: silent}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec: {nodeName: silent, containers: [{name: app, image: never-pulled}]}
`

func testMigrationKills(t *testing.T, s *operatorSite) {
	need.Slow(t, "kills davit at many points")
	start := func() *process { return s.operator(t, "--leader-elect=false", "--max-runs=16") }
	operator := start()
	cancelled, deleted, resumed := s.team(t), s.team(t), s.team(t)
	teams, destinations := []*team{cancelled, deleted, resumed}, map[*team]*team{}
	for _, m := range teams {
		s.c.Apply(t, m.namespace, heldApp)
		destinations[m] = m.leadTo(labtest.APIServer(t))
		m.awaitField("deployment/app", ".status.replicas", "1")
		m.apply("Migration", "move", toNewCluster+", includeNames: [app, settings], timeout: 1s, includeResources: [deployments, configmaps]")
	}
	for _, m := range teams {
		m.awaitField("deployment/app", ".spec.replicas", "0")
	}
	operator.kill()
	cancelled.patch("Migration", "move", `{"cancel": true}`)
	s.c.Kubectl(t, "delete", "migration/move", "-n", deleted.namespace, "--wait=false")
	s.c.Kubectl(t, "delete", "pods", "--all", "--force", "-n", resumed.namespace)

	start()
	cancelled.wantEnd("Migration", "move", failed, v1alpha1.ReasonCancelled)
	deleted.awaitField("migration/move", ".metadata.name", "")
	for _, m := range []*team{cancelled, deleted} {
		m.awaitField("deployment/app", ".spec.replicas", "1")
		if made := destinations[m].get("deployments"); made != "" {
			t.Errorf("the app also runs at the destination:\n%s", made)
		}
	}
	// The destination has no node, so the app never becomes ready there.
	status := resumed.wantEnd("Migration", "move", incomplete)
	wantStatusFinding(t, status, report.CutoverUnfinished, report.Gap)
	if status.Attempts != 2 {
		t.Errorf("after the kill: %+v", status)
	}
	resumed.awaitField("deployment/app", ".spec.replicas", "0")
	destinations[resumed].awaitField("deployment/app", ".spec.replicas", "1")
}

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestMigrateKeepsASyncedAppWholeAndOnOneSide(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	m := &move{T: t, davit: newDavit(t).withQuickKey(), from: c, to: c, name: labtest.Name(t), source: c.Namespace(t), target: c.Namespace(t)}
	records := c.Namespace(t)
	app := func(args ...string) *result {
		return m.davit.run(slices.Concat(args, []string{"--context", c.Context, "--inventory-namespace", records, "-o=json"})...)
	}
	manifests := fmt.Sprintf(statelessLedger, 0) + "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}}"
	m.davit.withFile("app.yaml", manifests)
	app("sync", "app.yaml", "--name=shop", "-n", m.source).wantCode(0)
	c.Kubectl(t, "scale", "-n", m.source, "deploy/ledger", "--replicas=1")
	m.ok("cutover", m.choices("--timeout=1ms", "--allow=not-ready")...) // No pod gets ready here.

	t.Log("the hooks of its deletion have moved with it")
	app("app", "delete", "shop", "--dry-run").wantText(":ConfigMap:" + m.target + ":farewell")

	t.Log("a finished cutover notices a source that runs again")
	c.Kubectl(t, "scale", "-n", m.source, "deploy/ledger", "--replicas=1")
	m.run("cutover", "-o=json").wantCode(3).wantFinding(report.BothRunning, report.Gap)

	t.Log("a rollback stops what the app has gained at the destination")
	m.davit.withFile("app.yaml", manifests+"\n---\n"+strings.ReplaceAll(fmt.Sprintf(statelessLedger, 1), "ledger", "newer"))
	app("sync", "app.yaml", "--name=shop", "-n", m.target).wantCode(0)
	m.ok("rollback", "--timeout=1ms")
	if got := c.Kubectl(t, "get", "-n", m.target, "deploy/newer", "-o", "jsonpath={.spec.replicas}"); got != "0" {
		t.Errorf("the newer workload has %s replicas", got)
	}
}

func TestMigrateMovesAPartOfASyncedApp(t *testing.T) {
	t.Parallel()
	from, to := labtest.APIServers(t)
	m := &move{T: t, davit: newDavit(t).withQuickKey(), from: from, to: to, name: labtest.Name(t), source: from.Namespace(t), target: to.Namespace(t)}
	sync := func(c *labtest.Cluster, namespace string, names ...string) *result {
		var manifests []string
		for _, name := range names {
			manifests = append(manifests, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {part: %[1]s}}}", name))
		}
		m.davit.withFile("app.yaml", strings.Join(manifests, "\n---\n"))
		return m.davit.run("sync", "app.yaml", "--name=shop", "-n", namespace, "--context", c.Context, "--inventory-namespace", namespace, "--prune", "--yes")
	}
	wantConfigMaps := func(c *labtest.Cluster, namespace, want string) {
		t.Helper()
		if got := c.Kubectl(t, "get", "-n", namespace, "configmaps", "-l", "part", "-o", "jsonpath={.items[*].metadata.name}"); got != want {
			t.Errorf("%s has %q, want %q", c.Context, got, want)
		}
	}
	sync(from, m.source, "moves", "stays", "travels").wantCode(0)
	to.Apply(t, m.target, "{apiVersion: v1, kind: ConfigMap, metadata: {name: stays, labels: {part: stays}}}")
	m.run("cutover", m.choices("--selector=part!=stays", "-o=json")...).wantCode(0).wantQuiet()

	t.Log("at the destination the app owns what has moved, and no namesake of the rest")
	sync(to, m.target, "moves").wantCode(0)
	wantConfigMaps(to, m.target, "moves stays")

	t.Log("at the source it still owns what has stayed")
	sync(from, m.source, "moves", "travels").wantCode(0)
	wantConfigMaps(from, m.source, "moves travels")
}

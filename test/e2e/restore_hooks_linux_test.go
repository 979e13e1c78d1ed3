package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// loggingHooks each add a line to a file.
func loggingHooks(file string) string {
	return shellHook("init.hook.restore", "echo init >> "+file) + "init.hook.restore.velero.io/container-image: '" + labtest.Busybox + "', " +
		shellHook("post.hook.restore", "echo exec >> "+file)
}

func TestRestoreHooksRunOnceInPlaceThoughTheRestoreIsKilled(t *testing.T) {
	need.Slow(t, "kills davit at many points")
	c, _ := labtest.Clusters(t)
	p := newTrip(t, c, c)
	p.davit = p.withMovers()
	p.source(dataClaim("books") + dataPod{name: "app", claims: []string{"books"}, annotations: loggingHooks("/books/log")}.deployment())
	c.WaitReady(t, p.ns, "deploy/app")
	c.Exec(t, p.ns, "deploy/app", "echo data > /books/log")
	p.backUp("--exclude-resources=pods")
	c.Exec(t, p.ns, "deploy/app", "echo junk > /books/log")
	p.kubectl(c, "patch deploy/app", `-p={"spec":{"revisionHistoryLimit":3}}`) // So the undo backup holds it, hooks and all.

	const update = "--existing-resource-policy=update"
	p.restore(update, "--dry-run").wantQuiet().wantFinding(report.RestoreHookDue, report.Note)
	// The run is killed with the data in place, as it starts the init hook.
	intercept, stalled := stallAtPod("davit-hook-")
	log := p.watchWrites(intercept)
	p.start(p.restoreArgs(append(log.flags, update)...)...).until(stalled).kill()
	undo, _, _ := strings.Cut(p.kubectl(c, `get pvc/books -o=jsonpath={.metadata.annotations.davit\.dev/restore-undo}`), " ")
	p.run("restore", "create", "--from-backup", undo, "--context", c.Context, update, "--wait", "-o", "json").
		wantCode(0).wantFinding(report.RestoreHookUndone, report.Note)
	wantInPod(t, c, p.ns, "deploy/app", "cat /books/log", "junk")
	if marks := p.kubectl(c, "get deploy/app -o=jsonpath={.metadata.annotations}"); strings.Contains(marks, "-pending") {
		t.Errorf("hooks are still owed: %s", marks)
	}

	p.kubectl(c, "patch deploy/app", `-p={"spec":{"revisionHistoryLimit":null}}`)
	intercept, stalled = stallAtPod("davit-hook-")
	p.start(p.restoreArgs(append(p.watchWrites(intercept).flags, update)...)...).until(stalled).kill()
	p.restore(update, "--wait").wantQuiet()
	wantInPod(t, c, p.ns, "deploy/app", "cat /books/log", "data init exec")

	if again := p.restore(); len(again.Report.Findings.With(report.RestoreHookDue)) > 0 {
		t.Errorf("the hooks are due again: %v", again)
	}
	p.kubectl(c, "delete pods -l app=app")
	p.kubectl(c, "wait --for=create --timeout=3m pods -l app=app")
	p.kubectl(c, "wait --for=condition=Ready --timeout=3m pods -l app=app")
	wantInPod(t, c, p.ns, "deploy/app", "cat /books/log", "data init exec")
}

// stallAtPod is stallAt for the creation of a pod whose name has a prefix.
func stallAtPod(prefix string) (func(string, http.ResponseWriter, *http.Request) bool, func() error) {
	stall, stalled := stallAt("POST pods")
	return func(write string, w http.ResponseWriter, r *http.Request) bool {
		if write != "POST pods" {
			return false
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return bytes.Contains(body, []byte(prefix)) && stall(write, w, r)
	}, stalled
}

func TestRestoreHooksRunForDaemonSetsAndJobsAndAFailureIsAGap(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	c1, c2 := labtest.Clusters(t)
	p := newTrip(t, c1, c2)
	work := map[string]string{"work": scratchWork}
	failing := shellHook("post.hook.restore", "test -f /dev/shm/mended")
	p.source(
		ownPod{name: "agent", volumes: work, annotations: loggingHooks("/work/log")}.as("DaemonSet"),
		ownPod{name: "batch", volumes: work, annotations: loggingHooks("/work/log"), spec: "restartPolicy: Never"}.as("Job"),
		ownPod{name: "failing", annotations: failing}.as("Pod"),
		ownPod{name: "tolerant", annotations: failing + "post.hook.restore.velero.io/on-error: Continue"}.as("Pod"))
	c1.WaitReady(t, p.ns, "ds/agent")
	p.backUp()

	r := p.restore().wantCode(3).wantFinding(report.RestoreHookFailed, report.Gap).wantFinding(report.RestoreHookFailed, report.Note)
	if gaps := r.Report.Findings.Of(report.Gap); len(gaps) != 1 || gaps[0].Key.Name != "failing" {
		t.Errorf("want one gap, got %q", r.Report.Errors)
	}
	c2.Exec(t, p.ns, "failing", "touch /dev/shm/mended")
	p.restore().wantQuiet()
	for _, app := range []string{"ds/agent", "job/batch"} {
		wantInPod(t, c2, p.ns, app, "cat /work/log", "init exec")
	}
}

func TestAnExecHookWithNoPodIsAGap(t *testing.T) {
	p := objectTrip(t)
	p.source(dataPod{name: "app", annotations: shellHook("post.hook.restore", "true")}.deployment())
	p.kubectl(p.from, "scale deploy/app --replicas=0")
	p.backUp("--exclude-resources=pods")
	p.restore().wantCode(3).wantFinding(report.RestoreHookSkipped, report.Gap)
	p.restore("--allow", string(report.RestoreHookSkipped)).wantQuiet()
	p.restore().wantQuiet()
}

func TestAnExecHookRunsInThePodThatAnOperatorMakes(t *testing.T) {
	need.Slow(t, "is a rarer case of one that make test runs")
	c1, c2 := labtest.Clusters(t)
	p := newTrip(t, c1, c2)
	p.addDatabase()
	podOf := func(c *labtest.Cluster, name, annotations string) string {
		uid := p.kubectl(c, "get databases.NS.example.com main -o=jsonpath={.metadata.uid}")
		owned := "metadata: {ownerReferences: [{apiVersion: NS.example.com/v1, kind: Database, name: main, controller: true, uid: " + uid + "}], "
		return strings.Replace(ownPod{name: name, annotations: annotations}.as("Pod"), "metadata: {", owned, 1)
	}
	p.source(podOf(c1, "old", shellHook("post.hook.restore", "echo exec >> /dev/shm/log")))
	p.backUp()
	p.restore("--timeout=1s").wantCode(3).wantFinding(report.RestoreHookSkipped, report.Gap)

	p.target(podOf(c2, "new", ""))
	p.restore().wantQuiet()
	wantInPod(t, c2, p.ns, "new", "cat /dev/shm/log", "exec")
}

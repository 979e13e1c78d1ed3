package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// never is a schedule that no test lives to see.
const never = "schedule: '0 0 29 2 *'"

// runOf is a Backup with a schedule's label, and no other fields than these.
func (m *team) runOf(schedule, name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: davit.dev/v1alpha1, kind: Backup, metadata: {name: %s, namespace: %s, labels: {davit.dev/schedule: %s}}, spec: {%s}}\n",
		name, m.namespace, schedule, fields)
}

func wantStatusFinding(t *testing.T, status v1alpha1.RunStatus, code report.Code, severity report.Severity) {
	t.Helper()
	if !slices.ContainsFunc(status.Findings, func(f v1alpha1.Finding) bool { return f.Code == string(code) && f.Severity == string(severity) }) {
		t.Errorf("want the %s %s among %+v", severity, code, status.Findings)
	}
}

func testHandMadeRuns(t *testing.T, s *operatorSite) {
	m, g := s.gatedTeam(t)
	held := g.hold(t, http.MethodPut, "snapshots/", false)
	s.c.Apply(t, m.namespace, m.manifest("Schedule", "rare", never)+m.runOf("rare", "one", ""))
	held()
	s.c.Apply(t, m.namespace, m.runOf("rare", "two", ""))
	m.awaitField("backup/two", `.status.conditions[?(@.type=="Complete")].message`, "waiting for Backup one to end")
	m.patch("Backup", "one", `{"cancel": true}`)
	m.wantEnd("Backup", "two", complete)
	m.wantStored("two")
}

func testNarrowerRun(t *testing.T, s *operatorSite) {
	m := s.team(t)
	s.c.Apply(t, m.namespace, m.example("schedule", "30 2 * * *", "0 0 29 2 *")+m.runOf("nightly", "full", "reclaimPolicy: Delete"))
	if status := m.wantEnd("Backup", "full", complete); len(status.Warnings) > 0 {
		t.Errorf("the example is not quiet: %q", status.Warnings)
	}
	s.c.Apply(t, m.namespace, m.runOf("nightly", "narrow", "includeResources: [secrets]")+m.runOf("absent", "stray", ""))
	wantStatusFinding(t, m.wantEnd("Backup", "narrow", complete), report.OutsideSchedule, report.Warning)
	m.wantEnd("Backup", "stray", failed, v1alpha1.ReasonRefused, "spec.repository")

	d := newDavit(t).withEnv("KUBECONFIG="+s.c.Kubeconfig, "DAVIT_REPO")
	d.withFile("now.yaml", m.runOf("nightly", "now", "")).ok("backup", "create", "no-data", "-f", "now.yaml", "--snapshot-volumes=false", "-o", "json").
		wantFinding(report.OutsideSchedule, report.Warning)
	d.run("backup", "create", "-n", m.namespace, "--series", "schedule/"+m.namespace+"/nightly").wantCode(2)

	m.wantCondition("nightly", v1alpha1.ConditionRetained, "Done", "kept 1 backup and deleted 0")
	if schedule := m.wantCondition("nightly", v1alpha1.ConditionBackedUp, "Complete", "full"); schedule.Status.LastBackup != "full" {
		t.Errorf("the Schedule counts %s", schedule.Status.LastBackup)
	}
	labels := fmt.Sprintf(`{kind="Backup",namespace="%s",schedule="nightly"} `, m.namespace)
	if err := s.scrape(s.scraper, "davit_runs_total"+labels+"1\n", "davit_run_added_bytes_total"+labels+m.get("backup/full", "-o=jsonpath={.status.addedBytes}")); err != nil {
		t.Error(err)
	}
	s.c.Kubectl(t, "delete", "configmap/settings", "-n", m.namespace)
	s.c.Apply(t, m.namespace, m.example("restore"))
	m.wantEnd("Restore", "last-night", complete)
	m.wantColour("blue")

	// What it took from the Schedule outlives that.
	s.c.Kubectl(t, "delete", "schedule/nightly", "backup/full", "-n", m.namespace)
	m.wantStored("narrow", "no-data")
}

func testUndoExpiry(t *testing.T, s *operatorSite) {
	m := s.team(t)
	m.backUp("first", "")
	r, err := repo.Open(t.Context(), m.store(), m.password)
	if err != nil {
		t.Fatal(err)
	}
	// As many as the policy keeps whatever their age.
	for i := range 20 {
		label := archive.Label{Name: fmt.Sprint("old-", i), Series: archive.Undo, Time: time.Now().AddDate(0, 0, i-100)}
		w, err := archive.Create(t.Context(), r, label)
		if err == nil {
			_, err = w.Commit(t.Context(), &archive.Manifest{})
			w.Close()
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	m.paint("red")
	m.apply("Restore", "back", "fromBackup: first, includeResources: [configmaps], existingResourcePolicy: update")
	m.wantEnd("Restore", "back", complete)
	if stored := m.stored(); len(stored) != 21 || stored[0].Name != "old-1" {
		t.Errorf("%d backups are left, from %s on", len(stored), stored[0].Name)
	}
}

func testRestoreKills(t *testing.T, s *operatorSite) {
	need.Slow(t, "kills davit at many points")
	start := func() *process { return s.operator(t, "--leader-elect=false", "--max-runs=16") }
	operator := start()
	cancelled, deleted := s.team(t), s.team(t)
	teams := []*team{cancelled, deleted}
	for _, m := range teams {
		s.c.Apply(t, m.namespace, heldApp+strings.ReplaceAll(`---
{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: NAME}, spec: {resourceSelectors: [{kinds: [cm], resourceNames: [settings]}],
  controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: NAME, name: app}]}}`, "NAME", m.namespace))
		m.awaitField("deployment/app", ".status.replicas", "1")
		m.backUp("first", "resourceSetName: "+m.namespace)
		m.paint("red")
		m.apply("Restore", "back", "fromBackup: first, existingResourcePolicy: update")
	}
	for _, m := range teams {
		m.awaitField("deployment/app", ".spec.replicas", "0")
	}
	operator.kill()
	cancelled.patch("Restore", "back", `{"cancel": true}`)
	s.c.Kubectl(t, "delete", "restore/back", "-n", deleted.namespace, "--wait=false")

	start()
	cancelled.wantEnd("Restore", "back", failed, v1alpha1.ReasonCancelled)
	labtest.Eventually(t, func() error {
		if left := deleted.get("restore/back"); left != "" {
			return fmt.Errorf("the Restore is held:\n%s", left)
		}
		return nil
	})
	for _, m := range teams {
		m.awaitField("deployment/app", ".spec.replicas", "1")
		m.wantColour("red")
	}
}

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/test/lab/labtest"
)

func running(b *v1alpha1.Backup) bool { return !b.Status.Phase.Finished() }

// awaitBackups waits until the team's Backup resources meet a condition.
func (m *team) awaitBackups(what string, met func([]*v1alpha1.Backup) bool) (backups []*v1alpha1.Backup) {
	m.t.Helper()
	labtest.Eventually(m.t, func() error {
		if backups = m.backups(); !met(backups) {
			return fmt.Errorf("want %s:\n%s", what, m.c.Kubectl(m.t, "get", "backups", "-o", "wide", "-n", m.namespace))
		}
		return nil
	})
	return backups
}

// suspend returns once the schedule's last run has ended.
func (m *team) suspend(name string) []*v1alpha1.Backup {
	m.t.Helper()
	m.patch("Schedule", name, `{"suspend": true}`)
	m.wantCondition(name, v1alpha1.ConditionReady, v1alpha1.ReasonSuspended, "")
	return m.awaitBackups("no run", func(all []*v1alpha1.Backup) bool { return !slices.ContainsFunc(all, running) })
}

func testScheduleUpkeep(t *testing.T, s *operatorSite) {
	m := s.team(t)
	m.backUp("manual", "")
	m.apply("Schedule", "early", "schedule: '0 0 29 2 *', repository: {secretName: later}")
	m.wantCondition("early", v1alpha1.ConditionReady, v1alpha1.ReasonRefused, "no Secret later")
	s.c.Apply(t, m.namespace, m.secret("later", m.location, m.password))
	m.wantCondition("early", v1alpha1.ConditionReady, v1alpha1.ReasonScheduled, "")

	m.apply("Schedule", "often", teamFilter+", includeResources: [configmaps], schedule: '@every 2s', retention: {keepLast: 1}, gcInterval: 2s, verifyInterval: 2s")
	m.wantCondition("often", v1alpha1.ConditionBackedUp, "Complete", "")
	m.paint("red")
	m.wantCondition("often", v1alpha1.ConditionRetained, "Done", "deleted 1")
	m.patch("Schedule", "often", `{"schedule": "0 0 29 2 *", "timeZone": "Asia/Tokyo"}`)
	schedule := m.wantCondition("often", v1alpha1.ConditionReady, v1alpha1.ReasonScheduled, "0 0 29 2 *")
	if next := schedule.Status.NextScheduleTime.UTC(); next.Day() != 28 || next.Hour() != 15 {
		t.Errorf("the next run is at %v", next)
	}
	left := m.awaitBackups("the manual one and the newest", func(all []*v1alpha1.Backup) bool { return len(all) == 2 && !slices.ContainsFunc(all, running) })
	m.wantStored("manual", left[1].Name)
	m.wantCondition("often", v1alpha1.ConditionCollected, "Done", "freed")
	m.wantCondition("often", v1alpha1.ConditionVerified, "Done", left[1].Name)

	labels := fmt.Sprintf(`namespace="%s",schedule="often"}`, m.namespace)
	if err := s.scrape(s.scraper, "davit_schedule_last_success_timestamp_seconds{"+labels+" 1.",
		`davit_run_duration_seconds_count{kind="Backup",`+labels, `davit_run_bytes_total{kind="Backup",`+labels,
		`davit_run_failures_total{kind="Backup",`+labels+" 0", `leader_election_master_status{name="davit-operator"} 1`); err != nil {
		t.Error(err)
	}

	packs, err := m.store().List(t.Context(), backend.Pack)
	for _, pack := range packs {
		if err == nil {
			err = m.store().Remove(t.Context(), backend.File{Kind: backend.Pack, Name: pack.Name})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	m.wantCondition("often", v1alpha1.ConditionVerified, "Damaged", left[1].Name)
	if err := s.scrape(s.scraper, `davit_schedule_failing{condition="Verified",`+labels+" 1"); err != nil {
		t.Error(err)
	}
	m.patch("Schedule", "often", `{"schedule": "every day", "suspend": true}`)
	m.wantCondition("often", v1alpha1.ConditionReady, v1alpha1.ReasonRefused, "spec.schedule")
}

func testScheduleTiming(t *testing.T, s *operatorSite) {
	m, g := s.gatedTeam(t)
	held := g.hold(t, http.MethodPut, "snapshots/", false)
	m.apply("Schedule", "tight", teamFilter+", schedule: '@every 1s'")
	held()
	first := m.backups()[0]
	// Three runs fall due while the first is held.
	if err := cluster.Sleep(t.Context(), time.Until(first.CreationTimestamp.Add(4*time.Second))); err != nil {
		t.Fatal(err)
	}
	if all := m.backups(); len(all) != 1 {
		t.Fatalf("%d runs overlap", len(all))
	}
	held = g.hold(t, http.MethodPut, "snapshots/", false)
	m.patch("Backup", first.Name, `{"cancel": true}`)
	held()
	all := m.backups()
	if due := all[len(all)-1].Annotations["davit.dev/scheduled-for"]; len(all) != 2 || due < first.CreationTimestamp.Add(3*time.Second).UTC().Format(time.RFC3339) {
		t.Fatalf("want one run for the last of the missed times, got %d for %s", len(all)-1, due)
	}
	m.patch("Schedule", "tight", `{"suspend": true}`)
	m.patch("Backup", all[1].Name, `{"cancel": true}`)
	m.wantCondition("tight", v1alpha1.ConditionBackedUp, v1alpha1.ReasonCancelled, all[1].Name)
	if all := m.suspend("tight"); len(all) != 2 {
		t.Errorf("a suspended schedule has come to %d runs", len(all))
	}
}

func testRefusedRetention(t *testing.T, s *operatorSite) {
	m, g := s.gatedTeam(t)
	g.set(func(w http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		refused := r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/snapshots/")
		if refused {
			w.WriteHeader(http.StatusForbidden)
		}
		return refused
	})
	m.apply("Schedule", "rare", teamFilter+", schedule: '0 0 29 2 *', retention: {keepLast: 1}")
	for _, name := range []string{"one", "two"} {
		s.c.Apply(t, m.namespace, m.runOf("rare", name, ""))
		m.wantEnd("Backup", name, complete)
	}
	m.wantCondition("rare", v1alpha1.ConditionRetained, "Failed", "could not be deleted")
	m.wantCondition("rare", v1alpha1.ConditionBackedUp, "Complete", "two")
	if all := m.suspend("rare"); len(all) != 2 {
		t.Errorf("there are %d Backups, want 2", len(all))
	}
	m.wantStored("one", "two")
}

func testFailingSchedule(t *testing.T, s *operatorSite) {
	m := s.team(t)
	m.backUp("manual", "")
	m.apply("Schedule", "rare", teamFilter+", suspend: true, retention: {keepLast: 1}, "+never)
	s.c.Apply(t, m.namespace, m.runOf("rare", "good", "ttl: 1s"))
	m.wantEnd("Backup", "good", complete)
	var runs string
	for i := range 7 {
		runs += m.runOf("rare", fmt.Sprint("later-", i), "cancel: true")
	}
	m.patch("Schedule", "rare", `{"includeNamespaces": ["default", "`+m.namespace+`"]}`)
	s.c.Apply(t, m.namespace, runs+m.runOf("rare", "partial", ""))
	m.wantEnd("Backup", "partial", incomplete)
	m.patch("Schedule", "rare", `{"suspend": false}`)
	m.wantCondition("rare", v1alpha1.ConditionRetained, "Done", "kept 2 backups")
	m.awaitBackups("five failures beside the others", func(all []*v1alpha1.Backup) bool { return len(all) == 8 })
	m.wantStored("manual", "good", "partial")
	m.apply("Restore", "back", "fromSchedule: rare, includeResources: [configmaps]")
	wantStatusFinding(t, m.wantEnd("Restore", "back", complete), report.OlderBackupRestored, report.Warning)
}

func testRepointedSchedule(t *testing.T, s *operatorSite) {
	m, other := s.team(t), s.team(t)
	other.backUp("one", "")
	m.apply("Schedule", "rare", teamFilter+", suspend: true, retention: {keepLast: 1}, "+never)
	s.c.Apply(t, m.namespace, m.runOf("rare", "one", "reclaimPolicy: Delete"))
	m.wantEnd("Backup", "one", complete)
	s.c.Apply(t, m.namespace, m.secret("repo", other.location, other.password)+m.runOf("rare", "two", ""))
	m.wantEnd("Backup", "two", complete)
	m.patch("Schedule", "rare", `{"suspend": false}`)
	m.wantCondition("rare", v1alpha1.ConditionRetained, "Done", "kept 1 backup and deleted 0")
	s.c.Kubectl(t, "delete", "backup", "one", "-n", m.namespace)
	m.wantStored("one")
	other.wantStored("one", "two")
}

func testBackupReclaim(t *testing.T, s *operatorSite) {
	m := s.team(t)
	for name, fields := range map[string]string{"kept": "", "deleted": "reclaimPolicy: Delete", "spared": "reclaimPolicy: Delete",
		"repointed": "reclaimPolicy: Delete", "swept": "reclaimPolicy: Delete"} {
		m.backUp(name, fields)
	}
	m.patch("Backup", "spared", `{"reclaimPolicy": "Retain"}`)
	s.c.Kubectl(t, "delete", "backups", "kept", "deleted", "spared", "-n", m.namespace)
	m.apply("Backup", "kept", teamFilter+", reclaimPolicy: Delete")
	m.wantEnd("Backup", "kept", failed, "already exists")
	s.c.Kubectl(t, "delete", "backup", "kept", "-n", m.namespace)

	other := s.team(t)
	other.backUp("repointed", "")
	s.c.Apply(t, m.namespace, m.secret("repo", other.location, other.password))
	s.c.Kubectl(t, "delete", "backup", "repointed", "-n", m.namespace)
	other.wantStored("repointed")

	s.c.Apply(t, m.namespace, m.secret("repo", m.location, m.password))
	s.c.Kubectl(t, "delete", "namespace", m.namespace, "--wait=false")
	m.awaitBackups("none", func(all []*v1alpha1.Backup) bool { return len(all) == 0 })
	var names []string
	for _, b := range m.stored() {
		names = append(names, b.Name)
	}
	if slices.Sort(names); fmt.Sprint(names) != "[kept repointed spared swept]" {
		t.Errorf("the repository holds %v", names)
	}
}

func testBackupTTL(t *testing.T, s *operatorSite) {
	m := s.team(t)
	m.backUp("brief", "ttl: 1s")
	// Its TTL holds without its resource, but the last complete backup never expires.
	s.c.Kubectl(t, "delete", "backup/brief", "-n", m.namespace)
	m.backUp("also-brief", "ttl: 1s")
	m.apply("Schedule", "gone", teamFilter+", suspend: true, ttl: 3s, "+never)
	for _, name := range []string{"orphan-1", "orphan-2"} {
		s.c.Apply(t, m.namespace, m.runOf("gone", name, ""))
		m.wantEnd("Backup", name, complete)
	}
	s.c.Kubectl(t, "delete", "schedule/gone", "-n", m.namespace)
	labtest.Eventually(t, func() error {
		if stored := m.stored(); len(stored) != 2 || stored[0].Name != "also-brief" || stored[1].Name != "orphan-2" || stored[1].ClusterID == "" {
			return fmt.Errorf("want each series' newest, marked with its cluster, among %+v", stored)
		}
		return nil
	})
}

func testCancel(t *testing.T, s *operatorSite) {
	m, g := s.gatedTeam(t)
	m.apply("Backup", "never", teamFilter+", cancel: true")
	if status := m.wantEnd("Backup", "never", failed, "Cancelled"); status.Attempts != 0 {
		t.Errorf("it ran: %+v", status)
	}
	held := g.hold(t, http.MethodPut, "data/", false)
	m.apply("Backup", "midway", teamFilter)
	held()
	m.patch("Backup", "midway", `{"cancel": true}`)
	m.wantEnd("Backup", "midway", failed, "Cancelled")

	held = g.hold(t, http.MethodPut, "snapshots/", false)
	m.apply("Backup", "deleted", teamFilter+", reclaimPolicy: Delete")
	held()
	s.c.Kubectl(t, "delete", "backup", "deleted", "-n", m.namespace)
	m.wantStored()

	// A last write that landed, and was never confirmed, is withdrawn.
	held = g.hold(t, http.MethodPut, "snapshots/", true)
	m.apply("Backup", "late", teamFilter)
	held()
	m.patch("Backup", "late", `{"cancel": true}`)
	m.wantEnd("Backup", "late", failed, "Cancelled")
	m.wantStored()
	if locks, err := m.store().List(t.Context(), backend.Lock); len(locks) > 0 || err != nil {
		t.Errorf("locks were left: %v, %v", locks, err)
	}
	if err := s.scrape(s.scraper, fmt.Sprintf(`davit_run_failures_total{kind="Backup",namespace="%s",schedule=""} 4`, m.namespace)); err != nil {
		t.Error(err)
	}
}

func testRestoredResources(t *testing.T, s *operatorSite) {
	m := s.team(t)
	m.backUp("first", "reclaimPolicy: Delete")
	m.apply("Restore", "rewind", "fromBackup: first, includeResources: [configmaps], existingResourcePolicy: update")
	m.wantEnd("Restore", "rewind", complete)
	// As 'kubectl replace' would.
	s.c.Kubectl(t, "annotate", "restore/rewind", "davit.dev/run-", "-n", m.namespace)
	labtest.Eventually(t, func() error {
		if m.get("restore/rewind", "-o=jsonpath={.metadata.annotations}") == "" {
			return errors.New("the Restore has no mark")
		}
		return nil
	})
	m.paint("red")
	// It holds both of those, and itself while it runs.
	m.backUp("second", "")

	s.c.Kubectl(t, "delete", "restore/rewind", "backup/second", "-n", m.namespace)
	m.apply("Restore", "all", "fromBackup: second, existingResourcePolicy: replace")
	m.wantEnd("Restore", "all", complete)
	for _, status := range []v1alpha1.RunStatus{m.wantEnd("Restore", "rewind", complete, "Restored"), m.wantEnd("Backup", "second", complete)} {
		if status.Attempts != 0 {
			t.Errorf("a restored resource ran: %+v", status)
		}
	}
	m.wantColour("red")

	clone := s.c.Namespace(t)
	m.cli().ok("restore", "create", "--from-backup", "second", "--namespace-mappings", m.namespace+":"+clone, "--context", s.c.Context)
	copied := *m
	copied.namespace = clone
	copied.wantEnd("Backup", "first", complete, "Restored")
	s.c.Kubectl(t, "delete", "backup", "first", "-n", clone)
	m.wantStored("first", "second")
}

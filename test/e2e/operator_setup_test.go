package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/miniotest"
	"davit.dev/davit/test/lab/need"
)

func davitKind[T any](kind string) cluster.Kind[T] {
	return cluster.Namespaced[T](v1alpha1.GroupVersion.Group, v1alpha1.GroupVersion.Version, kind, strings.ToLower(kind)+"s")
}

var (
	backupKind   = davitKind[v1alpha1.Backup]("Backup")
	scheduleKind = davitKind[v1alpha1.Schedule]("Schedule")
)

// teamFilter leaves out what a namespace's admin may not read.
const teamFilter = "includeClusterResources: false"

// A team has a namespace, an account "backup" that is its admin, and a
// repository of its own in the Secret "repo".
type team struct {
	t         *testing.T
	c         *labtest.Cluster
	api       *cluster.Client
	namespace string
	s3        *miniotest.Server
	location  string
	password  string
}

// newTeam reaches s3 at endpoint, which may be a gate in front of it.
func newTeam(t *testing.T, c *labtest.Cluster, s3 *miniotest.Server, endpoint string, labels ...string) *team {
	t.Helper()
	namespace := c.Namespace(t, labels...)
	m := &team{t: t, c: c, api: clientOf(t, c), namespace: namespace, s3: s3, location: "s3:" + endpoint + "/teams/" + namespace, password: "hush-" + namespace}
	// Made here so that opening it costs no key derivation.
	if _, err := repo.Init(t.Context(), m.store(), m.password, repo.CheapKDF); err != nil {
		t.Fatal(err)
	}
	c.Apply(t, namespace, m.example("account")+m.example("repository")+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}")
	return m
}

// example returns a file of examples/operator with the team's repository in it,
// and with further pairs of old and new text.
func (m *team) example(name string, pairs ...string) string {
	m.t.Helper()
	text, err := os.ReadFile(filepath.Join(need.Checkout(m.t), "examples", "operator", name+".yaml"))
	if err != nil {
		m.t.Fatal(err)
	}
	return "---\n" + strings.NewReplacer(append(pairs, "s3:https://s3.example.com/backups/shop", m.location, "CHANGE-PASSWORD", m.password,
		"CHANGE-ACCESS-KEY", m.s3.AccessKeyID, "CHANGE-SECRET-KEY", m.s3.SecretAccessKey)...).Replace(string(text))
}

func (m *team) secret(name, location, password string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {location: %q, password: %q, accessKey: %q, secretKey: %q}\n",
		name, location, password, m.s3.AccessKeyID, m.s3.SecretAccessKey)
}

func (m *team) store() backend.Backend {
	m.t.Helper()
	store, err := backend.NewS3(backend.S3Config{
		Location: m.s3.Location("teams/" + m.namespace), AccessKeyID: m.s3.AccessKeyID, SecretAccessKey: m.s3.SecretAccessKey,
	})
	if err != nil {
		m.t.Fatal(err)
	}
	return store
}

// stored returns what the team's repository holds.
func (m *team) stored() []archive.Info {
	m.t.Helper()
	r, err := repo.Open(m.t.Context(), m.store(), m.password)
	if err != nil {
		m.t.Fatal(err)
	}
	backups, err := archive.List(m.t.Context(), r)
	if err != nil {
		m.t.Fatal(err)
	}
	return backups
}

func (m *team) wantStored(names ...string) {
	m.t.Helper()
	var got []string
	for _, b := range m.stored() {
		got = append(got, b.Name)
	}
	if fmt.Sprint(got) != fmt.Sprint(names) {
		m.t.Errorf("the repository holds %v, want %v", got, names)
	}
}

// cli knows the repository's location and password, and nothing of the resources.
func (m *team) cli() *davit {
	return newDavit(m.t).withEnv(m.s3.Env()...).withEnv("DAVIT_REPO="+m.s3.Location("teams/"+m.namespace), "DAVIT_PASSWORD="+m.password)
}

// manifest is a resource that uses the team's account and repository, unless fields say otherwise.
func (m *team) manifest(kind, name, fields string) string {
	if !strings.Contains(fields, "serviceAccountName") {
		fields = "serviceAccountName: backup, " + fields
	}
	if !strings.Contains(fields, "repository:") && kind != "Migration" {
		fields = "repository: {secretName: repo}, " + fields
	}
	return fmt.Sprintf("---\napiVersion: davit.dev/v1alpha1\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n", kind, name, m.namespace, fields)
}

func (m *team) apply(kind, name, fields string) {
	m.t.Helper()
	m.c.Apply(m.t, m.namespace, m.manifest(kind, name, fields))
}

func (m *team) patch(kind, name, spec string) {
	m.t.Helper()
	if _, err := davitKind[json.RawMessage](kind).Merge(m.t.Context(), m.api, m.namespace, name, json.RawMessage(`{"spec": `+spec+`}`)); err != nil {
		m.t.Fatal(err)
	}
}

// until waits for a run's status to meet a condition.
func (m *team) until(kind, name string, met func(v1alpha1.RunStatus) bool) (status v1alpha1.RunStatus) {
	m.t.Helper()
	labtest.Eventually(m.t, func() error {
		run, err := davitKind[struct {
			Status v1alpha1.RunStatus `json:"status"`
		}](kind).Get(m.t.Context(), m.api, m.namespace, name)
		if err != nil {
			return err
		}
		if status = run.Status; !met(status) {
			return fmt.Errorf("%s %s is %+v", kind, name, status)
		}
		return nil
	})
	return status
}

// wantEnd waits for a run to end, and checks its phase, and that its condition has the phrases.
func (m *team) wantEnd(kind, name string, phase v1alpha1.Phase, phrases ...string) v1alpha1.RunStatus {
	m.t.Helper()
	status := m.until(kind, name, func(s v1alpha1.RunStatus) bool { return s.Phase.Finished() })
	condition := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionComplete)
	text := condition.Reason + ": " + condition.Message
	if status.Phase != phase || (condition.Status == metav1.ConditionTrue) != (phase == v1alpha1.PhaseComplete) {
		m.t.Fatalf("%s %s is %s, want %s: %s", kind, name, status.Phase, phase, text)
	}
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			m.t.Errorf("%s %s: want %q in %q", kind, name, phrase, text)
		}
	}
	m.t.Logf("%s %s: %s", kind, name, text)
	return status
}

func (m *team) backUp(name, fields string) v1alpha1.RunStatus {
	m.t.Helper()
	m.apply("Backup", name, teamFilter+", "+fields)
	return m.wantEnd("Backup", name, v1alpha1.PhaseComplete)
}

func (m *team) backups() []*v1alpha1.Backup {
	m.t.Helper()
	backups, err := backupKind.List(m.t.Context(), m.api, cluster.ListOptions{Namespace: m.namespace})
	if err != nil {
		m.t.Fatal(err)
	}
	return backups
}

// wantCondition waits for a Schedule's condition to have a reason, and a phrase in its message.
func (m *team) wantCondition(name, condition, reason, phrase string) (schedule *v1alpha1.Schedule) {
	m.t.Helper()
	labtest.Eventually(m.t, func() (err error) {
		if schedule, err = scheduleKind.Get(m.t.Context(), m.api, m.namespace, name); err != nil {
			return err
		}
		if c := meta.FindStatusCondition(schedule.Status.Conditions, condition); c == nil || c.Reason != reason || !strings.Contains(c.Message, phrase) {
			return fmt.Errorf("want %s to be %s with %q: %+v", condition, reason, phrase, schedule.Status)
		}
		return nil
	})
	return schedule
}

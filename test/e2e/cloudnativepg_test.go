package e2e

import (
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

// cnpgApp is a database of two instances, and a client that commits rows for as long as it runs.
const cnpgApp = `
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
spec:
  instances: 2
  imageName: IMAGE
  smartShutdownTimeout: 1
  # A busy machine must not cause a failover.
  failoverDelay: 600
  livenessProbeTimeout: 600
  primaryLease: {leaseDurationSeconds: 300, renewDeadlineSeconds: 240}
  storage: {size: 512Mi, storageClass: CLASS}
  MORE
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: client}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
      - name: client
        image: IMAGE
        env: [{name: URI, valueFrom: {secretKeyRef: {name: db-app, key: uri}}}]
        command:
        - sh
        - -c
        - |
          while sleep 1; do psql -q "$URI" >/dev/null <<'END'; done
          create table if not exists journal (id serial primary key, value float default random());
          insert into journal default values \watch 0.05
          END`

// A cnpgSite is one namespace with cnpgApp in it.
type cnpgSite struct {
	t *testing.T
	*labtest.Cluster
	ns string
}

func newCNPGSite(t *testing.T, c *labtest.Cluster, class, more string) cnpgSite {
	s := cnpgSite{t, c, c.Namespace(t)}
	t.Cleanup(s.explainFailure)
	manifest := strings.NewReplacer("IMAGE", labtest.CloudNativePostgresImage(t), "CLASS", c.Class(t, class)).Replace(strings.Replace(cnpgApp, "MORE", more, 1))
	labtest.Eventually(t, func() error { // The webhook's Service may lag behind its pod.
		apply := c.Command(t, "apply", "-n", s.ns, "--server-side", "-f", "-")
		apply.Stdin = strings.NewReader(manifest)
		if out, err := apply.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
	c.Kubectl(t, "wait", "-n", s.ns, "clusters.postgresql.cnpg.io/db", "--for=condition=Ready", "--timeout=10m")
	return s
}

// at returns the site that a restore is about to make.
func (s cnpgSite) at(c *labtest.Cluster, ns string) cnpgSite {
	s.Cluster, s.ns = c, ns
	c.DeleteLater(s.t, "namespace/"+ns)
	s.t.Cleanup(s.explainFailure)
	return s
}

func (s cnpgSite) explainFailure() {
	if s.t.Failed() {
		state, _ := s.TryKubectl(s.t, "get", "-n", s.ns, "clusters.postgresql.cnpg.io,pods,pvc,events")
		logs, _ := s.TryKubectl(s.t, "logs", "-n", s.ns, "-l", "cnpg.io/cluster=db", "--all-containers", "--ignore-errors", "--prefix", "--tail=5")
		s.t.Log(s.Context, s.ns, "\n", state, logs)
	}
}

func (s cnpgSite) field(path string) string {
	return s.Kubectl(s.t, "get", "-n", s.ns, "clusters.postgresql.cnpg.io/db", "-o", "jsonpath={"+path+"}")
}

// await returns an instance's answer to a query, once it has one.
func (s cnpgSite) await(instance, query string) (answer string) {
	s.t.Helper()
	labtest.Eventually(s.t, func() error {
		out, err := s.TryKubectl(s.t, "exec", "-n", s.ns, instance, "-c", "postgres", "--", "psql", "-At", "app", "-c", query)
		if answer = strings.TrimSpace(out); err == nil && answer == "" {
			return fmt.Errorf("%s has no row for: %s", instance, query)
		}
		return err
	})
	return answer
}

// committed are the rows up to an ID. Their values are random, so a database that has started over has another digest.
type committed struct{ last, digest string }

func (s cnpgSite) digest(instance, last string) string {
	return s.await(instance, "select count(*), md5(string_agg(value::text, ' ' order by id)) from journal where id <= "+last)
}

func (s cnpgSite) committed() committed {
	last := s.await("db-1", "select max(id) from journal having count(*) > 20")
	return committed{last, s.digest("db-1", last)}
}

// wantBack checks that the database is healthy by now, that both instances have the rows, and that the client's new ones reach the replica.
func (s cnpgSite) wantBack(rows committed) {
	s.t.Helper()
	if got := s.field(".status.readyInstances") + " " + s.field(".status.currentPrimary"); got != "2 db-1" {
		s.t.Fatalf("the ready instances and the primary are %q, want 2 and db-1", got)
	}
	for _, instance := range []string{"db-1", "db-2"} {
		if got := s.digest(instance, rows.last); got != rows.digest {
			s.t.Errorf("%s has the rows %s, want %s", instance, got, rows.digest)
		}
	}
	s.await("db-2", "select id from journal where id > "+s.await("db-1", "select max(id) from journal")+" limit 1")
}

func TestCloudNativePG(t *testing.T) {
	t.Parallel()
	c1, c2 := labtest.Clusters(t)
	labtest.InstallCloudNativePG(t, c1, c2)

	t.Run("comes back here and in another cluster", func(t *testing.T) {
		t.Parallel()
		site, d := newCNPGSite(t, c1, labtest.SnapshotClass, ""), newDavit(t).withQuickKey().withMovers()
		rows := site.committed()
		d.ok("backup", "create", "b", "-n", site.ns, "--context", c1.Context, "-o", "json").wantQuiet()
		restore := func(c *labtest.Cluster, more ...string) *process {
			return d.start(append([]string{"restore", "create", "--from-backup", "b", "--context", c.Context, "--wait", "-o", "json"}, more...)...)
		}

		later := site.committed()
		restore(c1, "--existing-resource-policy", "update").wait().wantCode(2).wantText("cannot be restored in place")
		site.wantBack(later)

		elsewhere, moving := site.at(c2, site.ns), restore(c2)
		c1.Kubectl(t, "delete", "namespace", site.ns)
		restore(c1).wait().wantCode(0).wantQuiet().wantFinding(report.ReplicaRebuilt, report.Note)
		site.wantBack(rows)
		moving.wait().wantCode(0).wantQuiet()
		elsewhere.wantBack(rows)

		restore(c1, "--restore-volumes=false").wait().wantCode(0).wantQuiet()
	})

	t.Run("a clone with a WAL volume leaves its original alone, and migrates", func(t *testing.T) {
		t.Parallel()
		site, d := newCNPGSite(t, c2, labtest.GroupClass, "walStorage: {size: 256Mi, storageClass: CLASS}"), newDavit(t).withQuickKey().withMovers()
		// The image has no barman, so nothing is sent there.
		c2.Kubectl(t, "patch", "-n", site.ns, "clusters.postgresql.cnpg.io/db", "--type=merge", "-p", `{"spec": {"backup": {"barmanObjectStore": {
			"destinationPath": "s3://archive/", "endpointURL": "http://store.invalid", "s3Credentials": {
			"accessKeyId": {"name": "db-app", "key": "user"}, "secretAccessKey": {"name": "db-app", "key": "password"}}}}}}`)
		rows := site.committed()
		d.ok("backup", "create", "b", "-n", site.ns, "--context", c2.Context, "-o", "json").wantQuiet()

		clone := site.at(c2, site.ns+"-copy")
		d.ok("restore", "create", "--from-backup", "b", "--context", c2.Context, "--namespace-mappings", site.ns+":"+clone.ns, "--wait", "-o", "json").
			wantQuiet().wantFinding(report.ArchiveHeld, report.Note)
		clone.wantBack(rows)
		if store := clone.field(".spec.backup.barmanObjectStore"); store != "" {
			t.Errorf("the clone archives to %s", store)
		}

		rows, moved := clone.committed(), site.at(c1, clone.ns)
		d.ok(append([]string{"migrate", "cutover", "m", "--from-context", c2.Context, "--to-context", c1.Context,
			"--record-namespace", clone.ns, "-n", clone.ns, "-o", "json"}, smallMovers()...)...).wantQuiet()
		moved.wantBack(rows)
		if left := c2.Kubectl(t, "get", "pods", "-n", clone.ns, "-l", "cnpg.io/cluster=db", "-o", "name"); left != "" {
			t.Errorf("the source still runs %s", left)
		}
	})
}

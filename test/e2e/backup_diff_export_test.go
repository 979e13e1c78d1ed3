package e2e

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
)

func TestBackupDiff(t *testing.T) {
	t.Parallel()
	c, d := labtest.APIServer(t), newDavit(t)
	ns := c.Namespace(t)
	// Client-side apply leaves a second copy of a Secret's values in an annotation.
	apply := func(password, colour, app, other string) {
		command := c.Command(t, "-n", ns, "apply", "-f", "-")
		command.Stdin = strings.NewReader(fmt.Sprintf(`
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: db, labels: {app: shop}}, stringData: {user: constant-user, password: %s}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: theme, labels: {app: shop}}, data: {colour: %s}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: relabelled, labels: {app: %s}}}
- {apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {app: shop}}, stringData: {password: %[1]s}}
- {apiVersion: v1, kind: Service, metadata: {name: web, labels: {app: shop}}, spec: {ports: [{port: 80}]}}
`, password, colour, app, other))
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	take := func(name string) { d.ok("backup", "create", name, "--context", c.Context, "-n", ns, "-l", "app=shop") }
	apply("old-password", "red", "shop", "early")
	take("monday")
	d.ok("backup", "diff", "monday", "--context", c.Context).wantText("No differences")

	c.Kubectl(t, "-n", ns, "delete", "secret/early", "service/web")
	apply("new-password", "blue", "blog", "late")
	take("tuesday")

	for against, relabelled := range map[string]report.Action{"tuesday": report.Delete, "--context=" + c.Context: report.Update} {
		asJSON := d.run("backup", "diff", "monday", against, "-o", "json").wantCode(4)
		got := map[string]report.Action{}
		for _, item := range asJSON.Report.Items {
			if item.Action != report.Skip {
				got[item.Key.Name] = item.Action
			}
		}
		want := map[string]report.Action{
			ns: report.Unchanged, "web": report.Unchanged, "db": report.Update, "theme": report.Update,
			"early": report.Delete, "late": report.Create, "relabelled": relabelled,
		}
		if !maps.Equal(got, want) {
			t.Errorf("against %s the objects are %v", against, got)
		}
		text := d.run("backup", "diff", "monday", against).wantCode(4).
			wantText("-  colour: red", "+  colour: blue", "+  password: '*** (after)'", "removed Secret "+ns+"/early")
		for _, value := range []string{"old-password", "new-password", "constant-user"} {
			if all := text.String() + asJSON.Stdout; strings.Contains(all, value) || strings.Contains(all, base64.StdEncoding.EncodeToString([]byte(value))) {
				t.Errorf("%s is shown by %v", value, text)
			}
		}
	}
}

func TestExportedYAMLAppliesToAnotherCluster(t *testing.T) {
	t.Parallel()
	source, target := labtest.APIServers(t)
	d, ns := newDavit(t), source.Namespace(t)
	group := applyGadget(t, source, ns)
	source.Apply(t, ns, `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "yes"}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
- {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: once}
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web}
  spec:
    selector: {matchLabels: {app: web}}
    template: {metadata: {labels: {app: web}}, spec: {serviceAccountName: web, containers: [{name: c, image: none}]}}
`)
	labtest.Eventually(t, func() error {
		if source.Kubectl(t, "-n", ns, "get", "pods", "-o", "name") == "" {
			return fmt.Errorf("no pod in %s yet", ns)
		}
		return nil
	})
	d.ok("backup", "create", "first", "--context", source.Context, "-n", ns)

	folder := filepath.Join(d.Home, "yaml")
	d.ok("backup", "export", "first", "--to", folder).wantText("apply this twice")
	for name, text := range repotest.ReadFolder(t, folder) {
		for _, noise := range []string{"\nstatus:", "uid:", "resourceVersion:", "managedFields:", "clusterIP:", "kind: Pod\n", "kind: ReplicaSet\n"} {
			if strings.Contains(text, noise) {
				t.Errorf("%s has %q:\n%s", name, noise, text)
			}
		}
	}
	target.DeleteLater(t, "namespace/"+ns, "crd/gadgets."+group)
	labtest.Eventually(t, func() error {
		_, err := target.TryKubectl(t, "apply", "-f", folder)
		return err
	})
	d.ok("backup", "diff", "first", "--context", target.Context).wantText("No differences", "another cluster")

	d.run("backup", "export", "first", "--to", folder).wantCode(2).wantText("not empty")
	d.run("backup", "export", "first", "--to", "files", "--volume", ns+"/data").wantCode(2).wantText("no volume data")
	stream := d.ok("backup", "export", "first", "--include-resources", "svc", "--to", "-").Stdout
	if !strings.HasPrefix(stream, "---\napiVersion: v1\nkind: Namespace\n") || strings.Count(stream, "\nkind: ") != 2 {
		t.Errorf("the services are exported as\n%s", stream)
	}
	d.ok("backup", "export", "first", "--include-cluster-resources=false", "--to", "-").wantText("the export has no Namespace " + ns)
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
)

// A syncedApp is a folder of manifests, and the user who syncs it. Each test
// has one namespace for its apps' objects and another for their inventories.
type syncedApp struct {
	*davit
	cluster              *labtest.Cluster
	name, dir            string
	namespace, inventory string
}

func newSyncedApp(t *testing.T, c *labtest.Cluster) *syncedApp {
	t.Helper()
	user := newDavit(t)
	user = user.withEnv("DAVIT_REPO="+repotest.New(t).Location(), "DAVIT_PASSWORD="+repotest.Password)
	a := &syncedApp{davit: user, cluster: c, name: "shop", dir: t.TempDir(), namespace: c.Namespace(t), inventory: labtest.Name(t)}
	c.DeleteLater(t, "namespace/"+a.inventory)
	return a
}

// sibling returns another app of the same team.
func (a *syncedApp) sibling(name string) *syncedApp {
	other := *a
	other.name, other.dir = name, a.t.TempDir()
	return &other
}

// write saves a file of documents, or removes it if there are none.
func (a *syncedApp) write(name string, documents ...string) *syncedApp {
	a.t.Helper()
	path := filepath.Join(a.dir, name)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil && len(documents) == 0 {
		err = os.Remove(path)
	} else if err == nil {
		err = os.WriteFile(path, []byte(strings.Join(documents, "\n---\n")), 0o600)
	}
	if err != nil {
		a.t.Fatal(err)
	}
	return a
}

// define writes an app.pipecd.yaml with this spec.
func (a *syncedApp) define(spec string) *syncedApp {
	a.t.Helper()
	return a.write("app.pipecd.yaml", "apiVersion: pipecd.dev/v1beta1\nkind: KubernetesApp\nspec:"+spec)
}

func (a *syncedApp) where(args ...string) []string {
	return append(args, "--context", a.cluster.Context, "--inventory-namespace", a.inventory)
}

// command returns the arguments of a sync or a diff; later flags override the defaults.
func (a *syncedApp) command(verb string, flags ...string) []string {
	return append(a.where(verb, a.dir, "--name", a.name, "-n", a.namespace, "-o", "json"), flags...)
}

func (a *syncedApp) sync(flags ...string) *result {
	a.t.Helper()
	return a.run(a.command("sync", flags...)...)
}

func (a *syncedApp) diff(flags ...string) *result {
	a.t.Helper()
	return a.run(a.command("diff", append([]string{"-o", "text"}, flags...)...)...)
}

func (a *syncedApp) remove(flags ...string) *result {
	a.t.Helper()
	return a.run(append(a.where("app", "delete", a.name, "--yes", "-o", "json"), flags...)...)
}

func (a *syncedApp) undo(r *result) {
	a.t.Helper()
	if r.Report.UndoBackup == "" {
		a.t.Fatalf("want an undo backup from %v", r)
	}
	a.ok("restore", "create", "--from-backup", r.Report.UndoBackup, "--context", a.cluster.Context)
}

func (a *syncedApp) kubectl(args ...string) string {
	a.t.Helper()
	return strings.TrimSpace(a.cluster.Kubectl(a.t, append([]string{"-n", a.namespace}, args...)...))
}

// field returns a field of an object such as "configmap/a", or "" if either is absent.
func (a *syncedApp) field(object, path string) string {
	a.t.Helper()
	return a.kubectl("get", object, "--ignore-not-found", "-o", "jsonpath={"+path+"}")
}

func (a *syncedApp) uid(object string) string {
	a.t.Helper()
	return a.field(object, ".metadata.uid")
}

func (a *syncedApp) wantField(object, path, want string) {
	a.t.Helper()
	if got := a.field(object, path); got != want {
		a.t.Errorf("%s has %s = %q, want %q", object, path, got, want)
	}
}

// wantLive checks that, of these kinds, the namespace has exactly the named objects.
func (a *syncedApp) wantLive(kinds string, names ...string) {
	a.t.Helper()
	got := strings.Fields(a.kubectl("get", kinds, "-o", "jsonpath={.items[*].metadata.name}"))
	got = slices.DeleteFunc(got, func(name string) bool { return name == "kube-root-ca.crt" })
	if !slices.Equal(got, names) {
		a.t.Errorf("the %s are %q, want %q", kinds, got, names)
	}
}

// wantStep checks the report's item for an object such as "ConfigMap a".
func (r *result) wantStep(object string, action report.Action, reason string) *result {
	r.t.Helper()
	if !slices.ContainsFunc(r.Report.Items, func(item report.Item) bool {
		return item.Key.Kind+" "+item.Key.Name == object && item.Action == action && strings.Contains(item.Reason, reason)
	}) {
		r.t.Errorf("want %s of %s because %q from %v", action, object, reason, r)
	}
	return r
}

func syncDeployment(name, image string, replicas int) string {
	return document("apps/v1", "Deployment", name, fmt.Sprintf(`spec:
  replicas: %d
  selector: {matchLabels: {app: %s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      hostNetwork: false
      terminationGracePeriodSeconds: 0
      containers:
      - name: app
        image: %s
        command: [sleep, "3600"]
        resources: {limits: {memory: 0.5Gi}, requests: {memory: 1Mi}}
        envFrom: [{configMapRef: {name: settings, optional: true}}]`, replicas, name, image))
}

func syncDefinition(group, kind, scope string) string {
	plural := strings.ToLower(kind) + "s"
	return document("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, fmt.Sprintf(`spec:
  group: %s
  scope: %s
  names: {kind: %s, plural: %s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`, group, scope, kind, plural))
}

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

// selectionApp is named NAME in namespace NAME, with cluster-scoped objects of that name too.
const selectionApp = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
- {apiVersion: v1, kind: Secret, metadata: {name: db}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: notes, labels: {app: notes}}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME-spare, annotations: {for: NAME/web}}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: NAME}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NAME}
  subjects: [{kind: ServiceAccount, name: web, namespace: NAME}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, labels: {app: web}}
  spec:
    replicas: 0
    selector: {matchLabels: {pod: web}}
    template:
      metadata: {labels: {pod: web}}
      spec:
        serviceAccountName: web
        containers: [{name: web, image: web, envFrom: [{secretRef: {name: db}}]}]
`

// A selectionUser backs up selectionApp.
type selectionUser struct {
	*davit
	cluster *labtest.Cluster
	name    string
}

func (u selectionUser) backUp(args ...string) *result {
	u.t.Helper()
	return u.run(append([]string{"backup", "create", "--context", u.cluster.Context}, args...)...)
}

func (u selectionUser) write(file, text string) {
	u.withFile(file, strings.ReplaceAll(text, "NAME", u.name))
}

// selects checks the kinds and names of all that a dry run would take.
func (u selectionUser) selects(want string, args ...string) {
	u.t.Helper()
	r := u.backUp(append(args, "--dry-run", "-o", "json")...).wantCode(0)
	var got []string
	for _, item := range r.Report.Items {
		got = append(got, item.Key.Kind+"/"+strings.ReplaceAll(item.Key.Name, u.name, "NAME"))
	}
	if slices.Sort(got); strings.Join(got, " ") != want {
		u.t.Errorf("%q selects\n%s, want\n%s", args, strings.Join(got, " "), want)
	}
}

func TestSelection(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	name := c.Namespace(t, "team=sales")
	c.DeleteLater(t, "clusterrole/"+name, "clusterrole/"+name+"-spare", "clusterrolebinding/"+name)
	c.Apply(t, name, strings.ReplaceAll(selectionApp, "NAME", name))
	d := newDavit(t)
	for title, test := range map[string]func(*testing.T, selectionUser){
		"flags accumulate":                     selectionFlagsAccumulate,
		"a restore takes the same filters":     selectionOfARestore,
		"reasons are shown":                    selectionShowsReasons,
		"a Rancher Backup names sets in files": selectionFromRancherFiles,
		"one namespace's admin is told how":    selectionByNamespaceAdmin,
		"a Helm release brings its objects":    selectionOfARelease,
	} {
		t.Run(title, func(t *testing.T) { test(t, selectionUser{d.in(t), c, name}) })
	}
}

func selectionFlagsAccumulate(_ *testing.T, u selectionUser) {
	u.selects("ConfigMap/notes Deployment/web Namespace/NAME", "-n", u.name, "--include-namespaces", "default",
		"--or-selector", "app=none or app=web", "--or-selector", "app=notes", "--exclude-resources", "SA", "--exclude-resources", "secret")
	u.selects("ClusterRole/NAME-spare", "-n", u.name, "--include-cluster-resources", "--include-names", u.name+"-*")
	u.selects("Deployment/web Secret/db ServiceAccount/web", "-n", u.name, "-l", "app=web", "--include-cluster-resources=false")
	u.write("spare.yaml", `{apiVersion: davit.dev/v1alpha1, kind: Relation, metadata: {name: spare}, spec: {
  from: [ClusterRole.rbac.authorization.k8s.io],
  references: [{to: ServiceAccount, name: metadata.annotations.for, format: "{namespace}/{name}", follow: Backward}]}}`)
	u.selects("ClusterRole/NAME-spare Namespace/NAME ServiceAccount/web", "-n", u.name, "--relations", "spare.yaml",
		"--include-resources", "sa,clusterroles", "--include-names", "web")
	u.backUp("-n", u.name, "-l", "app=web", "-l", "app=notes").wantCode(2).wantText("nothing is selected", "--allow-empty")
	u.backUp("--include-cluster-resources", "false").wantCode(2).wantText("--include-cluster-resources=false")
	u.backUp("--include-cluster-resources=some").wantCode(2).wantText("auto, true or false")
}

func selectionShowsReasons(t *testing.T, u selectionUser) {
	shows := func(want string, args ...string) {
		t.Helper()
		r := u.backUp(append(args, "-n", u.name, "-l", "app=web")...).wantCode(0)
		if got := strings.ReplaceAll(r.Stdout, u.name, "NAME"); !strings.HasPrefix(got, want) {
			t.Errorf("%q printed\n%s\nwant\n%s", args, got, want)
		}
	}
	shows(`labels match app=web
└─ Deployment NAME/web
   ├─ Namespace NAME  (namespace of Deployment)
   ├─ Secret NAME/db  (used by Deployment)
   └─ ServiceAccount NAME/web  (account of Deployment)
      └─ ClusterRoleBinding NAME  (binds ServiceAccount)
         └─ ClusterRole NAME  (granted by ClusterRoleBinding)
`, "--dry-run")
	shows(`ClusterRole NAME is included:
  granted by ClusterRoleBinding NAME
  binds ServiceAccount NAME/web
  account of Deployment NAME/web
  labels match app=web
ConfigMap NAME/notes is not included:
  its labels do not match the selector; nothing selected brings it along
`, "--why", "clusterrole/"+u.name, "--why", "cm/"+u.name+"/notes")
	shows(`flowchart LR
  n0("ClusterRole<br>NAME")
  n1("ClusterRoleBinding<br>NAME")
  n2("Namespace<br>NAME")
  subgraph ns3["NAME"]
  n3["Deployment<br>web"]
  n4("Secret<br>db")
  n5("ServiceAccount<br>web")
  end
  n1 --> n0
  n1 --> n5
  n3 --> n4
  n3 --> n5
`, "--dry-run", "-o", "mermaid")
}

func selectionFromRancherFiles(t *testing.T, u selectionUser) {
	u.write("secrets.yaml", "- apiVersion: v1\r\n  kindsRegexp: ^secrets$\r\n  namespaces: [NAME]\r\n")
	u.write("backup.yaml", `
{apiVersion: resources.cattle.io/v1, kind: Backup, metadata: {name: from-rancher}, spec: {resourceSetNames: [NAME], schedule: "@daily"}}
---
apiVersion: resources.cattle.io/v1
kind: ResourceSet
metadata: {name: NAME}
resourceSelectors: [{apiVersion: rbac.authorization.k8s.io/v1, kinds: [ClusterRole], resourceNameRegexp: ^NAME-}]`)
	u.backUp("-f", "backup.yaml", "--resource-set", "secrets.yaml", "--no-default-resource-sets").
		wantCode(0).wantText("backup from-rancher: Complete (3 included)", "schedule is not used")

	// The backup needs none of the files, and the same filters select from it.
	for _, file := range []string{"backup.yaml", "secrets.yaml"} {
		if err := os.Remove(filepath.Join(u.Home, file)); err != nil {
			t.Fatal(err)
		}
	}
	u.ok("backup", "describe", "from-rancher", "-o", "json").wantText("^secrets$", "in resource set "+u.name)
	if r := u.ok("backup", "export", "from-rancher", "-n", u.name, "--to", "-").wantText("kind: Secret"); strings.Contains(r.Stdout, "ClusterRole") {
		t.Errorf("an unrelated role came along: %v", r)
	}
}

func selectionOfARestore(t *testing.T, u selectionUser) {
	clone := labtest.Name(t)
	u.cluster.DeleteLater(t, "namespace/"+clone)
	u.backUp("local", "-n", u.name, "--include-cluster-resources=false", "--include-resources", "deploy,secrets,sa,cm").wantCode(0)
	u.ok("restore", "create", "--from-backup", "local", "--context", u.cluster.Context,
		"-l", "app=web", "--namespace-mappings", u.name+":"+clone)
	got := u.cluster.Kubectl(t, "get", "deploy,secrets,cm", "-n", clone, "-o", "name")
	if !strings.Contains(got, "deployment.apps/web") || !strings.Contains(got, "secret/db") || strings.Contains(got, "notes") {
		t.Errorf("the clone holds:\n%s", got)
	}
	if team := u.cluster.Kubectl(t, "get", "namespace", clone, "-o", "jsonpath={.metadata.labels.team}"); team != "sales" {
		t.Errorf("the namespace came back with team=%q", team)
	}
}

func selectionOfARelease(t *testing.T, u selectionUser) {
	home, elsewhere := u.cluster.Namespace(t), u.cluster.Namespace(t)
	u.cluster.DeleteLater(t, "priorityclass/"+home)
	chart := filepath.Join(t.TempDir(), "app")
	if err := os.CopyFS(chart, fstest.MapFS{
		"Chart.yaml":           {Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}")},
		"templates/class.yaml": {Data: []byte("apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nvalue: 1\nmetadata: {name: " + home + "}")},
		"templates/lock.yaml":  {Data: []byte("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: lock, namespace: " + elsewhere + "}")},
	}); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(need.Program(t, "helm"), "install", "app", chart, "-n", home, "--kubeconfig", u.cluster.Kubeconfig).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	u.backUp("release", "-n", home, "-o", "json").wantQuiet()
	u.cluster.Kubectl(t, "delete", "priorityclass/"+home, "configmap/lock", "-n", elsewhere)
	u.ok("restore", "create", "--from-backup", "release", "--context", u.cluster.Context, "-o", "json").wantQuiet()
	u.cluster.Kubectl(t, "get", "priorityclass/"+home, "configmap/lock", "-n", elsewhere)
}

func selectionByNamespaceAdmin(t *testing.T, u selectionUser) {
	// Kinds that other tests install meanwhile would be forbidden too.
	args := []string{"-n", u.name, "--include-resources", "deploy,secrets,sa,clusterrolebindings,podtemplates"}
	admin := u
	admin.cluster = u.cluster.As(t, u.name, "team")
	u.cluster.Kubectl(t, "create", "rolebinding", "team", "-n", u.name, "--clusterrole=admin", "--serviceaccount="+u.name+":team")
	labtest.Eventually(t, func() error {
		_, err := admin.cluster.TryKubectl(t, "auth", "can-i", "list", "secrets")
		return err
	})
	// A pattern names no kind, so this is the plain backup but for custom resources.
	admin.backUp("plain", "-n", u.name, "--include-resources", "deploy,secrets,sa,cluster*.rbac.authorization.k8s.io,persistentvolume*,podtemplate*,*.storage.k8s.io", "-o", "json").
		wantCode(0).wantQuiet().wantFinding(report.BeyondRights, report.Note)
	r := admin.backUp(append(args, "partial", "-o", "json")...).wantCode(3).wantFinding(report.ObjectsForbidden, report.Gap).wantText("clusterrolebindings", "podtemplates")
	if len(r.Report.Errors) != 1 {
		t.Fatalf("want one error from %v", r)
	}
	flags := regexp.MustCompile(`--\S+`).FindAllString(r.Report.Errors[0], -1)
	admin.backUp(slices.Concat(args, flags, []string{"whole"})...).wantCode(0)
}

func TestOnlyTheSelectedNamespacesVolumeIsTouched(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	mine, other := c.Namespace(t), c.Namespace(t)
	for _, name := range []string{mine, other} {
		c.DeleteLater(t, "persistentvolume/"+name)
		c.Apply(t, name, strings.ReplaceAll(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: NAME}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /NAME}, claimRef: {name: data, namespace: NAME}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: NAME, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`, "NAME", name))
	}
	u := selectionUser{newDavit(t), c, mine}
	// Even where the other volume's object is taken, its data is not.
	for flag, takesOther := range map[string]bool{"auto": false, "true": true} {
		r := u.backUp("-n", mine, "--include-resources", "pvc,pv", "--include-cluster-resources="+flag, "--dry-run", "-o", "json").wantCode(0)
		if volumes := r.Report.Volumes; len(volumes) != 1 || volumes[0].Key.Namespace != mine || strings.Contains(r.Stdout, other) != takesOther {
			t.Errorf("with %s: %v", flag, r)
		}
	}
}

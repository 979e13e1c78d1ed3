package e2e

import (
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/openshifttest"
)

const readerRole = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: default}]}`

// workspaces is an alias that no rule names.
var workspaces = openshifttest.Group{Name: "tenancy.example.com", Original: "v1", Kinds: []openshifttest.Kind{{Name: "Workspace", Original: "Namespace"}}}

func TestOpenShift(t *testing.T) {
	t.Parallel()
	c := labtest.Private(t)
	openshifttest.Serve(t, c, openshifttest.Projects, openshifttest.Authorization, workspaces)
	installRoutes(t, c)
	openshifttest.GenerateHosts(t, c, "apps.example")
	for name, test := range map[string]func(*testing.T, *labtest.Cluster){
		"a backup and a migration take an alias once": aliasesAreTakenOnce,
		"a backup that has aliases":                   backupWithAliases,
		"a synced Project has a Namespace's guards":   syncedProject,
		"what it assigns":                             assignedByOpenShift,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// wantKinds checks which of the kinds that serve namespaces and role bindings a report has.
func (r *result) wantKinds(want ...string) *result {
	r.t.Helper()
	var got []string
	for _, item := range r.Report.Items {
		if slices.Contains([]string{"Namespace", "Project", "Workspace", "RoleBinding"}, item.Key.Kind) && item.Action != report.Skip {
			got = append(got, item.Key.GroupKind().String())
		}
	}
	if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
		r.t.Errorf("got the kinds %q, want %q from %v", got, want, r)
	}
	return r
}

const rbacBinding = "RoleBinding.rbac.authorization.k8s.io"

func aliasesAreTakenOnce(t *testing.T, c *labtest.Cluster) {
	p := newTrip(t, c, labtest.APIServer(t))
	p.source(readerRole)
	selected := func(flags ...string) *result {
		return p.ok(append([]string{"backup", "create", "b", "--dry-run", "--context", c.Context, "-o", "json"}, flags...)...).wantQuiet()
	}
	selected("--include-names", p.ns+",reader").wantKinds("Namespace", rbacBinding)
	selected("--include-resources", "projects").wantKinds("Namespace")
	selected("--include-resources", "workspaces").wantKinds("Workspace.tenancy.example.com")
	selected("-n", p.ns, "--include-resources", "rolebindings.authorization.openshift.io").wantKinds("Namespace", rbacBinding)
	selected("-n", p.ns, "--exclude-resources", "rolebindings.authorization.openshift.io").wantKinds("Namespace", rbacBinding)
	selected("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: set},
  spec: {resourceSelectors: [{apiVersion: project.openshift.io/v1, kinds: [Project], resourceNames: [NS]}]}}`)).wantKinds("Namespace")

	p.migrate("cutover", "-n", p.ns).wantQuiet()
	p.want("rolebinding/reader", "roleRef.kind", "Role")
}

// backUpEveryKind writes the backup b of what has a label, as a davit that knew no aliases took it.
func (p *trip) backUpEveryKind(label string, resources ...string) {
	t, client := p.t, clientOf(p.t, p.from)
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	w, err := archive.Create(t.Context(), repotest.Open(t, backend.Local(p.Repo)), archive.Label{Name: "b"})
	check(err)
	defer w.Close()
	catalog, err := client.Discover(t.Context())
	check(err)
	m := &archive.Manifest{Status: report.Complete, Resources: catalog.Resources(), Selection: scope.Rules{Filter: scope.Filter{Selector: label}}}
	m.Source, err = client.Identify(t.Context())
	check(err)
	for _, name := range resources {
		for _, resource := range catalog.Resolve(name) {
			check(client.List(t.Context(), resource, cluster.ListOptions{LabelSelector: label}, func(o *object.Object) error {
				m.Objects = append(m.Objects, archive.Entry{Key: o.Key})
				return w.AddObject(t.Context(), o)
			}))
		}
	}
	_, err = w.Commit(t.Context(), m)
	check(err)
}

func backupWithAliases(t *testing.T, c *labtest.Cluster) {
	p := newTrip(t, c, labtest.APIServer(t))
	label := "app=" + p.ns
	p.source(readerRole, configMap("unselected", ""))
	p.kubectl(c, "label namespace/NS role.rbac/reader rolebinding.rbac/reader", label)
	p.backUpEveryKind(label, "namespaces", "projects", "workspaces", "roles", "rolebindings")

	p.restore().wantQuiet().wantKinds("Namespace", rbacBinding)
	p.want("rolebinding/reader", "roleRef.kind", "Role")

	p.to = c
	diff := []string{"backup", "diff", "b", "--context", c.Context, "-o", "json"}
	p.ok(diff...).wantKinds("Namespace", rbacBinding)
	p.kubectl(c, "label namespace/NS drift=yes")
	p.run(diff...).wantKinds("Namespace", rbacBinding).wantStep("Namespace "+p.ns, report.Update, "")

	uid := p.get("namespace/NS").Get("metadata.uid").Str
	p.restore("--existing-resource-policy=replace", "--yes").wantQuiet().wantKinds("Namespace", rbacBinding)
	p.want("namespace/NS", "metadata.uid", uid, "status.phase", "Active", "metadata.labels.drift", "")

	later := c.Namespace(t, label)
	c.Apply(t, later, configMap("precious", ""))
	p.restore("--prune", "--yes").wantCode(0).wantFinding(report.ObjectHeld, report.Warning).wantKinds("Namespace", rbacBinding)
	p.want("namespace/"+later, "status.phase", "Active")
	p.want("rolebinding.rbac/reader", "roleRef.kind", "Role")

	p.kubectl(c, "delete rolebinding.rbac/reader")
	p.restore("--include-resources=rolebindings.authorization.openshift.io").wantQuiet()
	p.want("rolebinding.rbac/reader", "roleRef.kind", "Role")
}

func syncedProject(t *testing.T, c *labtest.Cluster) {
	t.Parallel()
	a := newSyncedApp(t, c)
	project, workspace := labtest.Name(t), labtest.Name(t)
	binding := document("authorization.openshift.io/v1", "RoleBinding", "viewer", "roleRef: {name: view}")
	a.write("app.yaml", configMap("settings", ""), binding,
		document("project.openshift.io/v1", "Project", project, ""), document("tenancy.example.com/v1", "Workspace", workspace, ""))
	a.sync().wantQuiet()
	for _, namespace := range []string{project, workspace} {
		c.Apply(t, namespace, configMap("precious", ""))
	}
	uid := a.uid("rolebinding.rbac/viewer")
	original := document("rbac.authorization.k8s.io/v1", "RoleBinding", "viewer", "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}")
	a.write("app.yaml", binding, original).sync().wantCode(2)

	a.write("app.yaml", configMap("settings", ""), original)
	a.sync("--prune", "--yes").wantStep("Namespace "+project, report.Hold, "precious").wantStep("Workspace "+workspace, report.Hold, "")
	a.wantField("rolebinding.rbac/viewer", ".metadata.uid", uid)
	c.Kubectl(t, "delete", "configmap/precious", "-n", project)
	a.remove().wantStep("Namespace "+project, report.Delete, "").wantStep("Workspace "+workspace, report.Hold, "")
	a.wantField("namespace/"+workspace, ".status.phase", "Active")
}

func assignedByOpenShift(t *testing.T, c *labtest.Cluster) {
	p := newTrip(t, c, c)
	const uidRange = `metadata.annotations.openshift\.io/sa\.scc\.uid-range`
	route := func(name, more string) string {
		return document("route.openshift.io/v1", "Route", name, "spec: {to: {kind: Service, name: web}, "+more+"}")
	}
	p.kubectl(c, "annotate namespace/NS openshift.io/sa.scc.uid-range=1000650000/10000")
	p.source(route("generated", ""), route("chosen", "host: shop.example.com"),
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/dockercfg, stringData: {.dockercfg: "{}"},
  metadata: {name: web-dockercfg-bcdfg, annotations: {openshift.io/internal-registry-auth-token.service-account: web}}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: web}, imagePullSecrets: [{name: web-dockercfg-bcdfg}, {name: own}]}`)
	p.backUp()

	p.restore("--namespace-mappings=NS:NS-copy").wantQuiet().wantFinding(report.AssignedShared, report.Note).wantFinding(report.LeftToPlatform, report.Note)
	p.want("namespace/NS-copy", uidRange, "1000650000/10000")
	p.want("-n NS-copy route/generated", "spec.host", "generated-NS-copy.apps.example")
	p.want("-n NS-copy route/chosen", "spec.host", "shop.example.com.NS-copy.invalid")
	p.want("-n NS-copy secret/web-dockercfg-bcdfg", "kind", "")

	// The copy gets a range and a pull secret of its own, and loses the user's.
	p.kubectl(c, "annotate --overwrite namespace/NS-copy openshift.io/sa.scc.uid-range=1000990000/10000")
	p.kubectl(c, "-n NS-copy patch serviceaccount/web -p", `{"imagePullSecrets": [{"name": "web-dockercfg-zzzzz"}]}`)
	update := strings.Fields("--namespace-mappings=NS:NS-copy --existing-resource-policy=update")
	p.restore(update...).wantQuiet()
	p.want("namespace/NS-copy", uidRange, "1000990000/10000")
	p.want("-n NS-copy serviceaccount/web", "imagePullSecrets.#.name", `["own","web-dockercfg-zzzzz"]`)
	p.wantNoWrites(update...)

	p.kubectl(c, "delete route/generated route/chosen")
	p.restore().wantQuiet()
	p.want("route/generated", "spec.host", "generated-NS.apps.example")
	p.want("route/chosen", "spec.host", "shop.example.com")

	p.kubectl(c, "patch route/generated --type=merge -p", `{"spec": {"host": "other.example.com"}}`)
	p.restore("--existing-resource-policy=update").wantQuiet()
	p.want("route/generated", "spec.host", "generated-NS.apps.example")
	p.ok("backup", "diff", "b", "--context", c.Context)
}

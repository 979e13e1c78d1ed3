package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func testUnclaimedMigration(u *claimant, other *claimSite) {
	name, there := u.resource("spare, labels: {app: "+u.namespace+"}", deletePolicy), other.enter(u.t, u.server, u.namespace+"-moved")
	u.wantResource(name, v1alpha1.Unbound, "Available")
	u.c.Apply(u.t, u.namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {app: "+u.namespace+"}}}")
	u.migrate("cutover", there, "--include-cluster-resources", "--selector", "app="+u.namespace, "-o", "json").wantCode(0).
		wantFinding(report.ResourceRetained, report.Warning)
	there.wantResource(name, v1alpha1.Unbound, "Available")
	u.removeResource(name)
	u.wantExternals(name)
}

// The claim outlives its first resource, so the backup's claimRef has the UID of a claim that has another.
func testRestoredAsReleased(u *claimant) {
	first, d := u.filled("c", ofClass(u.class("class", retainPolicy))), u.quickDavit().withEnv("KUBECONFIG="+u.c.Kubeconfig)
	u.backUp(d)
	u.deleteResource(first.Name)
	u.patchResource(first.Name, `{"metadata": {"finalizers": null}}`)
	u.wantClaim("c", v1alpha1.Unbound, "ResourceLost")
	second := u.resource("second", retainPolicy, "claimRef: {namespace: "+u.namespace+", name: earlier, uid: gone}")
	u.wantResource(second, v1alpha1.Released, "Released")
	d.ok("rebind", "mr/"+second, "--to", u.namespace+"/c")
	u.bound("c")

	d.run("restore", "create", "--from-backup", "b", "-o", "json").wantCode(3).wantFinding(report.ClaimedDataLost, report.Gap)
	u.wantResource(first.Name, v1alpha1.Released, "Released")
	rival := u.resource("rival, annotations: {davit.dev/external-name: "+first.ExternalName()+"}", deletePolicy, "adoptionPolicy: Adopt")
	u.wantResource(rival, v1alpha1.Unbound, "AlreadyExists")
	u.removeResource(rival)
	u.wantExternals(first.ExternalName(), second)
	u.patchResource(first.Name, `{"spec": {"reclaimPolicy": "Delete"}}`)
	awaitGone(u, cluster.ManagedResources, first.Name)
	u.wantExternals(second)
}

func testNamedStranger(u *claimant) {
	theirs := u.claimant(u.t, u.server)
	r := theirs.filled("c", ofClass(theirs.class("class", retainPolicy)))
	u.claim("c", ofResource(r.Name))
	u.wantClaim("c", v1alpha1.Unbound, "ResourceTaken")
	taken := u.quickDavit().ok("backup", "create", "b", "-n", u.namespace, "--context", u.c.Context, "-o", "json").
		wantStep("ManagedResourceClaim c", report.Include, "")
	if strings.Contains(taken.Stdout, theirs.namespace) {
		u.t.Errorf("another's resource came along: %v", taken)
	}
}

// account returns one that has a ClusterRole in the namespace.
func (u *claimant) account(name, role string) *labtest.Cluster {
	u.t.Helper()
	u.c.Kubectl(u.t, "create", "rolebinding", name, "-n", u.namespace, "--clusterrole="+role, "--serviceaccount="+u.namespace+":"+name)
	return u.c.As(u.t, u.namespace, name)
}

func testTeamRights(u *claimant) {
	owner := clientOf(u.t, u.account("owner", "admin"))
	for _, action := range []authorizationv1.ResourceAttributes{
		{Verb: "create", Resource: "managedresourceclasses"},
		{Verb: "create", Resource: "managedresources"},
		{Verb: "patch", Resource: "managedresources"},
		{Verb: "patch", Resource: "managedresourceclaims", Subresource: "status", Namespace: u.namespace},
	} {
		action.Group = v1alpha1.GroupVersion.Group
		if allowed, err := owner.Allowed(u.t.Context(), action); allowed || err != nil {
			u.t.Errorf("a team may %s %s (%v)", action.Verb, action.Resource, err)
		}
	}
}

func testBlindPrune(u *claimant) {
	d, folder, app := u.quickDavit().withEnv("KUBECONFIG="+u.c.Kubeconfig), u.t.TempDir(), u.namespace
	sync := func(d *davit, manifests ...string) *result {
		manifests = append(manifests, configMap(app, "a: b"))
		u.must(os.WriteFile(filepath.Join(folder, "app.yaml"), []byte(strings.Join(manifests, "\n---\n")), 0o600))
		return d.ok("sync", folder, "--name", app, "-n", u.namespace, "--prune", "-o", "json")
	}
	sync(d, document("davit.dev/v1alpha1", "ManagedResourceClaim", "c", "spec: {"+ofClass(u.class("class", deletePolicy))+"}"))
	r := u.bound("c")
	u.operator.kill()
	defer u.startOperator()
	_, err := cluster.ManagedClaims.Merge(u.t.Context(), u.api, u.namespace, "c", json.RawMessage(`{"spec": {"resourceRef": null}}`))
	u.must(err)
	sync(d).wantStep("ManagedResourceClaim c", report.Hold, "destroy "+r.Address())

	// A custom resource may own claims, and this account cannot list them.
	app += "-owner"
	u.c.Apply(u.t, "", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [
  {apiGroups: [""], resources: ["*"], verbs: ["*"]}, {apiGroups: [coordination.k8s.io], resources: ["*"], verbs: ["*"]},
  {apiGroups: [davit.dev], resources: [schedules], verbs: ["*"]}]}`, u.namespace))
	u.c.Kubectl(u.t, "create", "clusterrolebinding", u.namespace, "--clusterrole="+u.namespace, "--serviceaccount="+u.namespace+":blind")
	blind := u.quickDavit().withEnv("KUBECONFIG=" + u.c.As(u.t, u.namespace, "blind").Kubeconfig)
	sync(d, document("davit.dev/v1alpha1", "Schedule", "owner", "spec: {schedule: '@daily', suspend: true, repository: {claimName: c}}"))
	sync(blind).wantStep("Schedule owner", report.Hold, "it may own claims")
}

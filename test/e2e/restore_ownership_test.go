package e2e

import (
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestRestoreTellsTheAppsObjectsFromThePlatforms(t *testing.T) {
	p := objectTrip(t)
	p.shared("storageclass/NS clusterrole/NS clusterrolebinding/NS")
	class := func(provisioner string) string {
		return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: NS}, provisioner: example.com/` + provisioner + `}`
	}
	p.source(class("old"), claimOfClass("data", "NS", ""), appAccount,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS, labels: {kubernetes.io/bootstrapping: rbac-defaults}}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NS}, subjects: [{kind: ServiceAccount, name: app, namespace: NS}]}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: false}`)
	p.kubectl(p.from, "label namespace/NS mesh=on")
	p.backUp()
	p.target(class("new"))
	p.kubectl(p.to, "label namespace/NS cost-centre=7 mesh=on")

	if notes := p.restore().wantQuiet().Report.Findings.With(report.ObjectDiffers); len(notes) != 2 {
		t.Errorf("want notes of the class and the namespace, got %q", notes.Lines())
	}
	p.want("clusterrole/NS", "metadata.name", "NS")
	p.want("serviceaccount/default", "automountServiceAccountToken", "false")

	p.kubectl(p.to, "label namespace/NS mesh-")
	p.kubectl(p.to, "patch serviceaccount/default", `-p={"automountServiceAccountToken":true}`)
	if gaps := p.restore().wantCode(3).Report.Findings.With(report.ObjectDiffers).Of(report.Gap); len(gaps) != 2 {
		t.Errorf("want gaps of the namespace and the account, got %q", gaps.Lines())
	}
	p.kubectl(p.to, "annotate namespace/NS serviceaccount/default davit.dev/allow=object-differs")
	p.restore().wantQuiet()
}

func TestRestoreNeverRevertsTheSecretOfItsRepository(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	secret := func(name, location, password string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: ` + name + `}, stringData: {location: '` + location + `', password: ` + password + `}}`
	}
	p.source(secret("store", p.Repo, "old"), secret("other", "/elsewhere", "old"))
	p.backUp()
	p.source(secret("store", p.Repo, "new"), secret("other", "/elsewhere", "new"), secret("later", p.Repo, "new"))

	p.restore("--existing-resource-policy=replace", "--prune").wantQuiet().wantFinding(report.ObjectDiffers, report.Note).
		wantStep("Secret store", report.Skip, "").wantStep("Secret later", report.Hold, "").wantStep("Secret other", report.Replace, "")
	p.want("secret/store", "data.password", "bmV3")
	p.restore().wantQuiet()
}

func TestACustomResourceGetsItsStatusAndItsOperatorThePods(t *testing.T) {
	p := objectTrip(t)
	p.addDatabase()
	const database = "databases.NS.example.com/main"
	patch := func(c *labtest.Cluster, flags, body string) {
		p.kubectl(c, "patch --type=merge "+database+flags, "-p="+body)
	}
	patch(p.from, "", `{"spec":{"size":1}}`)
	patch(p.from, " --subresource=status", `{"status":{"observedGeneration":2,"conditions":[{"type":"Ready","observedGeneration":2},{"type":"Sized","observedGeneration":1}]}}`)
	p.source(`{apiVersion: v1, kind: Pod, metadata: {name: bootstrap, ownerReferences: [{apiVersion: NS.example.com/v1, kind: Database, name: main, controller: true,
  uid: ` + p.kubectl(p.from, "get -o=jsonpath={.metadata.uid} "+database) + `}]}, spec: {containers: [{name: init, image: init}]}}`)
	p.backUp()
	const observed = "[metadata.generation,status.observedGeneration,status.conditions.#.observedGeneration]"

	p.restore("--dry-run", "--exclude-resources=databases.NS.example.com").wantCode(3).wantFinding(report.OperatorMissing, report.Gap)
	p.restore().wantQuiet().wantStep("Pod bootstrap", report.Skip, "")
	p.want(database, observed, "[1,1,[1,0]]")

	patch(p.to, " --subresource=status", `{"status":{"migrated":true}}`)
	p.wantNoWrites().wantQuiet()
	patch(p.to, "", `{"spec":{"size":2}}`)
	p.restore("--existing-resource-policy=update").wantQuiet()
	p.want(database, observed, "[3,3,[3,1]]", "status.migrated", "", "spec.size", "1")
	p.wantNoWrites("--existing-resource-policy=update").wantQuiet()

	patch(p.to, " --subresource=status", `{"status":{"migrated":true}}`)
	reverted := p.restore("--existing-resource-policy=replace").wantQuiet().wantStep("Database main", report.Update, "status")
	p.want(database, "status.migrated", "")
	p.undo(reverted)
	p.want(database, "status.migrated", "true")

	p.kubectl(p.to, "delete "+database)
	p.kubectl(p.to, "patch crd/databases.NS.example.com --type=json", `-p=[{"op":"add","path":"/spec/versions/0/schema/openAPIV3Schema/properties","value":{"spec":{"type":"object"}}}]`)
	p.restore("--dry-run").wantCode(3).wantFinding(report.FieldsDropped, report.Gap)
}

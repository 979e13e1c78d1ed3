package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/backup"
	"davit.dev/davit/internal/workflow/install"
	"davit.dev/davit/test/lab/labtest"
)

// installedRole makes a ClusterRole with the rules of one that `davit install`
// makes, so that the shared cluster needs no operator.
func installedRole(t *testing.T, c *labtest.Cluster, role string) string {
	t.Helper()
	manifests, err := install.Render(t.Context(), install.Settings{Namespace: install.DefaultNamespace})
	if err != nil {
		t.Fatal(err)
	}
	for document := range bytes.SplitSeq(manifests.Operator, []byte("\n---")) {
		if head, rules, _ := strings.Cut(string(document), "\nrules:"); strings.Contains(head, "kind: ClusterRole\nmetadata:\n  name: "+role+"\n") {
			name := labtest.Name(t)
			c.DeleteLater(t, "clusterrole/"+name)
			c.Apply(t, "", "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: "+name+"}\nrules:"+rules)
			return name
		}
	}
	t.Fatalf("no ClusterRole %s is installed", role)
	return ""
}

func TestATeamGetsSnapshotsAndLeavesNoStorageBehind(t *testing.T) {
	t.Parallel()
	c, _ := labtest.Clusters(t)
	d, ns := newDavit(t).withMovers().withQuickKey(), c.Namespace(t)
	team, operator := c.As(t, ns, "team"), c.As(t, ns, "operator")
	for _, role := range []string{"admin", installedRole(t, c, "davit-admin")} {
		c.Kubectl(t, "create", "rolebinding", role, "-n", ns, "--clusterrole="+role, "--serviceaccount="+ns+":team")
	}
	operatorRole := installedRole(t, c, "davit-operator")
	c.DeleteLater(t, "clusterrolebinding/"+operatorRole)
	c.Kubectl(t, "create", "clusterrolebinding", operatorRole, "--clusterrole="+operatorRole, "--serviceaccount="+ns+":operator")

	driver := c.Kubectl(t, "get", "storageclass", c.Class(t, labtest.SnapshotClass), "-o=jsonpath={.provisioner}")
	addClass := func(policy string) string {
		name := labtest.Name(t)
		c.DeleteLater(t, "storageclass/"+name)
		c.Apply(t, "", fmt.Sprintf("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: %s, reclaimPolicy: %s, "+
			"parameters: {pool: %s}, volumeBindingMode: WaitForFirstConsumer}", name, driver, policy, ns))
		return name
	}
	c.Apply(t, ns, dataClaim("data", "storageClassName: "+addClass("Retain"))+dataPod{name: "db", claims: []string{"data"}}.pod())
	c.WaitReady(t, ns, "pod/db")
	own := c.Kubectl(t, "get", "-n", ns, "pvc", "data", "-o=jsonpath={.spec.volumeName}")
	c.Kubectl(t, "patch", "pv", own, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)

	asOperatorDoes := func(dryRun bool) *result {
		request := &v1alpha1.Backup{}
		request.Spec.Filter = v1alpha1.Filter{
			IncludeNamespaces: []string{ns}, IncludeResources: []string{"persistentvolumeclaims"}, IncludeClusterResources: new(false),
		}
		store := repotest.New(t)
		rep, err := backup.Run(t.Context(), workflow.Env{
			Cluster: clientOf(t, team), Library: clientOf(t, operator), MoverImage: labtest.MoverImage(t), DryRun: dryRun,
			Repository: workflow.NewRepository(func(context.Context, workflow.Access) (*repo.Repository, error) { return store, nil }),
		}, request)
		if err != nil {
			t.Fatal(err)
		}
		return &result{t: t, Report: report.Report{Status: rep.Status, Volumes: rep.Volumes, Findings: rep.Findings, Warnings: rep.Warnings, Errors: rep.Errors}}
	}
	live, snapshot := map[string]string{"data": "live"}, map[string]string{"data": "snapshot"}
	wantMethods(asOperatorDoes(true).wantFinding(report.SnapshotNotTaken, report.Warning), live)
	addClass("Delete")
	wantMethods(asOperatorDoes(false).wantQuiet(), snapshot)
	labtest.Eventually(t, func() error {
		volumes := c.Kubectl(t, "get", "pv", `-o=jsonpath={.items[?(@.spec.claimRef.namespace=="`+ns+`")].metadata.name}`)
		contents := c.Kubectl(t, "get", "volumesnapshotcontents", `-o=jsonpath={.items[?(@.spec.volumeSnapshotRef.namespace=="`+ns+`")].metadata.name}`)
		if volumes != own || contents != "" {
			return errors.New("the namespace has the storage " + volumes + " " + contents)
		}
		return nil
	})

	plan := func(account *labtest.Cluster) *result {
		return backUpData(d, account, ns, "plan", "--dry-run", "--include-resources=persistentvolumeclaims", "--include-cluster-resources=false")
	}
	wantMethods(plan(team).wantQuiet().wantFinding(report.SnapshotNotTaken, report.Note), live)
	reader := installedRole(t, c, "davit-list-classes")
	c.DeleteLater(t, "clusterrolebinding/"+reader)
	c.Kubectl(t, "create", "clusterrolebinding", reader, "--clusterrole="+reader, "--serviceaccount="+ns+":team")
	wantMethods(plan(team).wantQuiet(), snapshot)
	c.Kubectl(t, "delete", "-n", ns, "rolebinding", "--field-selector", "metadata.name!=admin")
	if _, err := team.TryKubectl(t, "auth", "can-i", "create", "volumesnapshots"); err != nil { // Unless davit is installed here.
		wantMethods(plan(team).wantFinding(report.SnapshotNotTaken, report.Warning), live)
	}
}

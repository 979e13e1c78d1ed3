package rights

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func served() *object.Catalog {
	stored := []string{"get", "list", "create"}
	return object.NewCatalog([]object.Resource{
		{Kind: "Pod", Plural: "pods", Namespaced: true, Verbs: stored},
		{Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true, Verbs: stored},
		{Kind: "Secret", Plural: "secrets", Namespaced: true, Verbs: stored},
		{Kind: "ResourceQuota", Plural: "resourcequotas", Namespaced: true, Verbs: stored},
		{Kind: "Node", Plural: "nodes", Verbs: stored},
		{Kind: "PersistentVolume", Plural: "persistentvolumes", Verbs: stored},
		{Group: "example.com", Kind: "Widget", Plural: "widgets", Namespaced: true, Verbs: stored, Subresources: []string{"scale"}},
		{Group: "metrics.k8s.io", Kind: "PodMetrics", Plural: "pods", Namespaced: true, Verbs: []string{"get", "list"}},
		{Group: "argoproj.io", Kind: "Application", Plural: "applications", Namespaced: true, Verbs: stored},
		{Group: rbacv1.GroupName, Kind: "Role", Plural: "roles", Namespaced: true, Verbs: stored},
		{Group: "groupsnapshot.storage.k8s.io", Kind: "VolumeGroupSnapshotContent", Plural: "volumegroupsnapshotcontents", Verbs: stored},
		{Group: storageGroup, Kind: "StorageClass", Plural: "storageclasses", Verbs: stored},
	})
}

const storageGroup = "storage.k8s.io"

var someone = rbacv1.Subject{Kind: rbacv1.UserKind, Name: "a/b"}

// granted judges the printed roles as the API server would.
func granted(s Scope, r right) bool {
	var rules []rbacv1.PolicyRule
	for _, o := range s.Manifests(served(), someone) {
		if role, ok := o.(*rbacv1.Role); ok && (role.Namespace == "" || role.Namespace == r.namespace) {
			rules = append(rules, role.Rules...)
		}
	}
	covers, _ := validation.Covers(rules, []rbacv1.PolicyRule{{Verbs: []string{r.verb}, APIGroups: []string{r.Group}, Resources: []string{r.Resource}}})
	return covers
}

func parse(text string) right {
	words := append(strings.Fields(text), "")
	plural, subresource, _ := strings.Cut(words[1], "/")
	plural, group, _ := strings.Cut(plural, ".")
	return right{words[2], words[0], resource{Group: group, Resource: strings.TrimSuffix(plural+"/"+subresource, "/")}}
}

func TestWhatIsPrintedPassesTheCheck(t *testing.T) {
	for name, jobs := range jobsByName {
		for _, namespaces := range [][]string{nil, {"a", "b"}} {
			s := Scope{Jobs: jobs, Namespaces: namespaces}
			if lacks := s.judge(served(), func(r right) bool { return !granted(s, r) }); len(lacks) > 0 {
				t.Errorf("%s in %v: %q", name, namespaces, lacks.Lines())
			}
		}
	}
}

func TestRolesGrantNoMoreThanTheJobNeeds(t *testing.T) {
	shop := []string{"shop"}
	for name, c := range map[string]struct {
		scope    Scope
		may, not string
	}{
		"a team's backup": {
			Scope{Jobs: Backup, Namespaces: shop},
			"list widgets.example.com shop,create pods/exec shop,list storageclasses.storage.k8s.io",
			"list secrets other,create secrets shop,get persistentvolumes,list pods.metrics.k8s.io shop,list volumesnapshots.snapshot.storage.k8s.io shop",
		},
		"a cluster's backup":   {Scope{Jobs: Backup}, "list secrets other,patch persistentvolumes,patch volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io", "get nodes/proxy,patch secrets other,delete persistentvolumes"},
		"a team's restore":     {Scope{Jobs: Restore, Namespaces: shop}, "delete secrets shop,get widgets.example.com/scale shop", "bind roles.rbac.authorization.k8s.io shop,create persistentvolumes"},
		"one that escalates":   {Scope{Jobs: Restore, Namespaces: shop, Escalate: true}, "bind roles.rbac.authorization.k8s.io shop", "bind roles.rbac.authorization.k8s.io"},
		"a cluster's restore":  {Scope{Jobs: Restore}, "create gadgets.example.com shop,escalate roles.rbac.authorization.k8s.io", "get nodes/proxy"},
		"under Argo CD":        {Scope{Jobs: Restore, Namespaces: shop, GitOps: []string{"argocd"}}, "patch applications.argoproj.io argocd", "get secrets argocd"},
		"a team's sync":        {Scope{Jobs: Sync, Namespaces: shop}, "update secrets shop", "get secrets davit-system"},
		"records elsewhere":    {Scope{Jobs: Sync, Namespaces: shop, Records: "ops"}, "update secrets ops", "create pods ops"},
		"a migration's source": {Scope{Jobs: MigrateFrom, Namespaces: shop}, "patch widgets.example.com shop,create pods/portforward shop", "delete secrets shop"},
	} {
		for want, list := range map[bool]string{true: c.may, false: c.not} {
			for text := range strings.SplitSeq(list, ",") {
				if granted(c.scope, parse(text)) != want {
					t.Errorf("%s: whether it may %s is not %t", name, text, want)
				}
			}
		}
	}
}

func TestALackIsNamedOnceAndByItsWorst(t *testing.T) {
	for denied, want := range map[string]report.Code{
		"list widgets.example.com shop": report.RightsMissing,
		"create pods shop":              report.RightsMissing,
		"create resourcequotas shop":    report.RightsPartial,
		"list podtemplates shop":        report.RightsOptional,
	} {
		got := Scope{Jobs: Restore, Namespaces: []string{"shop"}}.judge(served(), func(r right) bool { return r == parse(denied) })
		if len(got) != 1 || got[0].Code != want || !strings.Contains(got[0].Remedy, "davit doctor rbac restore -n shop") {
			t.Errorf("without %s: got %+v", denied, got)
		}
	}
}

func TestOneGrantDoesNotReplaceAnother(t *testing.T) {
	names := []string{
		Scope{Jobs: Backup}.nameFor(someone),
		Scope{Jobs: Backup}.nameFor(rbacv1.Subject{Kind: rbacv1.GroupKind, Name: someone.Name}),
		Scope{Jobs: Backup, Namespaces: []string{"shop"}}.nameFor(someone),
		Scope{Jobs: Backup | Restore}.nameFor(someone),
	}
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) != len(names) {
		t.Errorf("got %q", names)
	}
}

func TestJobsAreSpeltAsTheyAreRead(t *testing.T) {
	for given, want := range map[string]string{"": "backup", "sync backup": "backup,sync", "migrate-to migrate-from": "migrate", "migrate-to": "migrate-to"} {
		if jobs, err := ParseJobs(strings.Fields(given)); err != nil || jobs.String() != want {
			t.Errorf("%q: got %s, %v", given, jobs, err)
		}
	}
}

func TestAGrantThatMayNotPauseGitOpsSaysSo(t *testing.T) {
	shop := []string{"shop"}
	argo := object.NewCatalog([]object.Resource{{Group: "argoproj.io", Kind: "Application", Plural: "applications", Namespaced: true}})
	if restore := (Scope{Jobs: Restore, Namespaces: shop}); !restore.OmitsGitOps(argo) || restore.OmitsGitOps(object.NewCatalog(nil)) {
		t.Error("a team's restore is not told just where there is Argo CD")
	}
	for _, s := range []Scope{{Jobs: Restore}, {Jobs: Backup, Namespaces: shop}, {Jobs: Restore, Namespaces: shop, GitOps: []string{"argocd"}}} {
		if s.OmitsGitOps(argo) {
			t.Errorf("%+v is told", s)
		}
	}
}

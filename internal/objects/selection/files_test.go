package selection

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/scope"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/need"
)

func smallSource() stored {
	source := stored{build(object.NamespaceKey("a"), nil), build(object.NamespaceKey("b"), nil)}
	for _, name := range list("db", "db-old", "web") {
		source = append(source, build(object.NewKey(object.Secret, true, name, "a"), nil))
	}
	return append(source,
		build(object.NewKey(object.ConfigMap, true, "db", "b"), map[string]string{"app": "db"}),
		build(object.Key{Group: "example.com", Kind: "Widget", Name: "w"}, nil))
}

func resolveFile(t *testing.T, text string) (scope.Rules, error) {
	t.Helper()
	var q Request
	if err := q.AddSet(writeFile(t, "set.yaml", text)); err != nil {
		return scope.Rules{}, err
	}
	return q.Resolve(t.Context(), stored{})
}

func ours(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: davit.dev/v1alpha1\nkind: ResourceSet\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

func TestSelectorsMatchByEachDialectsRules(t *testing.T) {
	const secrets = "Secret a/db,Secret a/db-old,Secret a/web"
	for _, c := range []struct{ selector, rancher, ours string }{
		{selector: `apiVersion: v1, kinds: [Secret], resourceNameRegexp: b-`, rancher: "Secret a/db-old"},
		{selector: `apiVersion: v1, kindsRegexp: ^secrets$, resourceNames: [db-old], resourceNameRegexp: ., excludeResourceNameRegexp: ^db`,
			rancher: "Secret a/db-old,Secret a/web"},
		{selector: `apiVersion: v1, kinds: [configmaps], kindsRegexp: ., excludeKinds: [ConfigMap, secrets]`, rancher: "ConfigMap b/db"},
		{selector: `apiVersion: v1, namespaces: [none], namespaceRegexp: ^b`, rancher: "ConfigMap b/db"},
		{selector: `apiVersion: v1, labelSelectors: {matchExpressions: [{key: app, operator: Exists}]}`, rancher: "ConfigMap b/db"},
		{selector: `apiVersion: v1, fieldSelectors: {metadata.name: db, metadata.namespace: a}`, rancher: "Secret a/db"},
		{selector: `apiVersion: example.com/v1, namespaces: [a]`, rancher: "Widget w"},
		{selector: `apiVersion: other.example.com/v1`},
		{selector: `apiVersion: v1, kindsRegexp: SECRET`},
		{selector: `apiVersion: v1, excludeKinds: [secrets]`, rancher: secrets + ",ConfigMap b/db", ours: "ConfigMap b/db"},
		{selector: `apiVersion: v1, kinds: [secrets], resourceNames: [db], excludeResourceNameRegexp: old`,
			rancher: "Secret a/db,Secret a/web", ours: "Secret a/db"},
	} {
		if c.ours == "" {
			c.ours = c.rancher
		}
		for text, want := range map[string]string{
			"- {" + c.selector + "}": c.rancher,
			"{apiVersion: resources.cattle.io/v1, kind: ResourceSet, metadata: {name: s}, resourceSelectors: [{" + c.selector + "}]}": c.rancher,
			ours("s", "{resourceSelectors: [{"+c.selector+"}]}"):                                                                      c.ours,
		} {
			rules, err := resolveFile(t, text)
			if err != nil {
				t.Fatal(err)
			}
			result, err := Select(t.Context(), smallSource(), rules, Options{AllowEmpty: true})
			if err != nil {
				t.Fatal(err)
			}
			got := outcome{result, t}.names(func(key object.Key) bool { return !key.Is(object.Namespace) })
			if strings.Join(got, ",") != strings.Join(sortedSet(strings.Split(want, ",")), ",") {
				t.Errorf("%s: got %q, want %s", text, got, want)
			}
			if surprising := c.ours != want; surprising != (len(result.Findings.With(report.RancherSetting)) > 0) {
				t.Errorf("%s: findings %q", text, result.Findings.Lines())
			}
		}
	}
}

func TestRelatedObjectsStayInTheNamespacesOfTheSets(t *testing.T) {
	outside := object.NewKey(object.ConfigMap, true, "db", "b")
	source := append(smallSource(), build(object.NewKey(object.ConfigMap, true, "c", "a"), nil, outside))
	rules, err := resolveFile(t, "- {apiVersion: v1, kinds: [ConfigMap], namespaces: [a]}")
	if err != nil {
		t.Fatal(err)
	}
	rules.Relations = links
	mustSelect(t, source, rules).exactly(nil, "ConfigMap a/c", "Namespace a").finds(gap(report.ReferenceLeftOut, "ConfigMap b/db"))
}

func TestRancherBackupNamesSetsWithSubSetsToAnyDepth(t *testing.T) {
	docs, err := manifest.Parse("backup.yaml", []byte(`
apiVersion: resources.cattle.io/v1
kind: Backup
metadata: {name: nightly}
spec:
  resourceSetNames: [one]
  resourceSetName: two
  storageLocation: {s3: {endpoint: s3.example.com, bucketName: backups, folder: prod, region: west}}
`+ours("one", "{subResourceSet: two}")+ours("two", "{subResourceSet: three}")+
		ours("three", "{resourceSelectors: [{kinds: [Widget]}], controllerReferences: [{apiVersion: apps/v1, resource: deployments, namespace: a, name: c}]}")+
		ours("unnamed", "{resourceSelectors: [{}]}")))
	if err != nil {
		t.Fatal(err)
	}
	var q Request
	if name, err := q.AddRancherBackup(docs[0]); name != "nightly" || err != nil {
		t.Fatal(name, err)
	}
	if err := q.AddDocuments(docs[1:]); err != nil {
		t.Fatal(err)
	}
	rules, err := q.Resolve(t.Context(), stored{})
	if err != nil {
		t.Fatal(err)
	}
	got := mustSelect(t, smallSource(), rules).exactly(nil, "Widget w").finds(warning(report.RancherSetting, "backup.yaml:8: storageLocation"))
	wantPhrases(t, got.Findings[0].Message, "--repo s3:https://s3.example.com/backups/prod")
	if len(got.Rules.Sets) != 3 || len(got.Rules.ControllerReferences()) != 1 {
		t.Errorf("rules: %+v", got.Rules)
	}
}

func TestFaultySetsAreRefusedWithTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		ours("a", "{subResourceSet: b}") + ours("b", "{subResourceSet: a}"): "a -> b -> a",
		ours("a", "{subResourceSet: a}"):                                    "a -> a",
		ours("a", "{resourceSelectors: [{kind: [Secret]}]}"):                `set.yaml:5: unknown field "spec.resourceSelectors[0].kind"; did you mean "kinds"`,
		ours("a", "\n  resourceSelectors:\n  - {}\n  - kindsRegexp: '*'"):   "set.yaml:8: kindsRegexp",
		ours("''", "{}"):                                                          "no metadata.name",
		"- apiVersion: v1\n- kinds: [Secret]":                                     "set.yaml:2: the selector has no apiVersion",
		"# nothing":                                                               "holds no resource set",
		"{apiVersion: v1, kind: Secret}":                                          "is not a ResourceSet",
		"{apiVersion: davit.dev/v2, kind: ResourceSet}":                           "upgrade davit",
		"{apiVersion: resources.cattle.io/v1, metadata: {name: a}}":               "has no kind",
		"{apiVersion: resources.cattle.io/v1, kind: ResourceSet, spec: {a: b}}":   "has no spec",
		"{apiVersion: davit.dev/v1alpha1, kind: Relation, spec: {from: [Thing]}}": "set.yaml:1: relation",
	} {
		_, err := resolveFile(t, text)
		wantRefusal(t, err, want)
	}
	var q Request
	wantRefusal(t, q.AddSet("missing.yaml"), "missing.yaml")
}

func TestEveryRancherSampleLoads(t *testing.T) {
	for _, folder := range list("data", "files") {
		files := 0
		err := filepath.WalkDir(need.Sample(t, "rancher", folder), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			var q Request
			if err := q.AddSet(path); err != nil {
				return err
			}
			rules, err := q.Resolve(t.Context(), stored{})
			if err != nil {
				return err
			}
			if files++; len(rules.Sets) != 1 || len(rules.Sets[0].Selectors) == 0 || strings.Contains(fmt.Sprint(rules.Findings.Lines()), "unknown field") {
				t.Errorf("%s: %d sets, warnings %q", path, len(rules.Sets), rules.Findings.Lines())
			}
			_, err = Select(t.Context(), smallSource(), rules, Options{AllowEmpty: true})
			return err
		})
		if err != nil || files == 0 {
			t.Errorf("%s: %d files, %v", folder, files, err)
		}
	}
}

func TestARelationThatForgetsItsGroupIsAWarning(t *testing.T) {
	forgetful := v1alpha1.Relation{Spec: v1alpha1.RelationSpec{
		From: list("Widget"), References: []v1alpha1.Reference{{To: "Secret", Name: "spec.secret", Namespace: "spec.namespace"}},
	}}
	mustSelect(t, smallSource(), scope.Rules{Relations: []v1alpha1.Relation{forgetful}}).finds(warning(report.RelationIgnored, `"Widget.example.com"`))
}

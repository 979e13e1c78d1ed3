package sync

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/backup"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) {
	// Each case talks to a server. Flags on the command line still win.
	_ = flag.Set("rapid.checks", "12")
	_ = flag.Set("rapid.seed", "1")
	labtest.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type testKind struct {
	apiVersion, kind, plural string
	namespaced               bool
	// nameEnding has the characters that the kind allows beyond the usual.
	nameEnding string
}

func (k testKind) definition(group string) string {
	scope := map[bool]string{true: "Namespaced", false: "Cluster"}[k.namespaced]
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s}, spec: {
  group: %[2]s, scope: %s, names: {kind: %s, plural: %[1]s}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}},
    {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}`, k.plural, group, scope, k.kind)
}

func TestKeyIsTheSameFromAFileTheClusterAndABackup(t *testing.T) {
	c := labtest.APIServer(t)
	client, repository, ctx := must(cluster.New(c.Config, cluster.Options{})), repotest.New(t), t.Context()
	prefix, namespaces := labtest.Name(t), []string{"", c.Namespace(t), c.Namespace(t)}
	group := prefix + ".example.com"
	c.DeleteLater(t, "crd/moons."+group, "crd/planets."+group)
	kinds := []testKind{
		{group + "/v1", "Moon", "moons", true, ".x"},
		{group + "/v1", "Planet", "planets", false, ""},
		{group + "/v2", "Planet", "planets", false, ".x"},
		{"v1", "ConfigMap", "configmaps", true, ".x"},
		{"rbac.authorization.k8s.io/v1", "Role", "roles", true, ":A b"},
		{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles", false, ":a:b"},
	}
	env, spec := workflow.Env{Cluster: client, RecordNamespace: namespaces[1]}, v1alpha1.SyncSpec{Prune: new(true), Confirm: true}

	rapid.Check(t, func(t *rapid.T) {
		spec.Namespace = new(rapid.SampledFrom(namespaces).Draw(t, "app's namespace"))
		files := []string{kinds[0].definition(group), kinds[1].definition(group)}
		var want []object.Key
		for i, k := range rapid.SliceOfN(rapid.SampledFrom(kinds), 3, 8).Draw(t, "kinds") {
			name, written := fmt.Sprint(prefix, "-", i, k.nameEnding), rapid.SampledFrom(namespaces).Draw(t, "manifest's namespace")
			files = append(files, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %q, namespace: %q}}", k.apiVersion, k.kind, name, written))
			key := object.Key{Group: strings.TrimRight(k.apiVersion, "/v12"), Kind: k.kind, Name: name}
			if k.namespaced {
				key.Namespace = cmp.Or(*spec.Namespace, written, "default")
			}
			want = append(want, key)
		}
		synced, err := do(ctx, env, spec, strings.Join(files, "\n---\n"))
		if err != nil || len(synced.Errors) > 0 {
			t.Fatal(err, synced.Errors)
		}

		var fromFile, fromCluster []object.Key
		for key := range must(inventory.NewStore(client, env.RecordNamespace).Load(ctx, "shop")).Entries {
			if !key.Is(object.CustomResourceDefinition) {
				fromFile = append(fromFile, key)
			}
		}
		catalog := must(client.Discover(ctx))
		for _, k := range slices.Delete(slices.Clone(kinds), 1, 2) {
			for _, live := range must(client.ListAll(ctx, catalog.Resolve(k.plural + "." + strings.TrimRight(k.apiVersion, "/v12"))[0], cluster.ListOptions{MetadataOnly: true})) {
				if strings.HasPrefix(live.Key.Name, prefix) {
					fromCluster = append(fromCluster, live.Key)
				}
			}
		}
		stored := must(archive.Open(ctx, repository, must(backup.Undo(ctx, client, repository, backup.UndoOptions{Keys: fromCluster}))))
		var fromBackup []object.Key
		for _, key := range stored.Keys() {
			fromBackup = append(fromBackup, must(stored.Object(ctx, key)).Key)
		}

		slices.SortFunc(want, object.Key.Compare)
		for source, got := range map[string][]object.Key{"files": fromFile, "cluster": fromCluster, "backup": fromBackup, "backup's index": stored.Keys()} {
			if got = slices.SortedFunc(slices.Values(got), object.Key.Compare); !slices.Equal(got, want) {
				t.Fatalf("the keys from the %s are %v, want %v", source, got, want)
			}
		}
	})
	spec.Action = v1alpha1.SyncDelete
	if deleted, err := do(ctx, env, spec, ""); err != nil || len(deleted.Errors) > 0 {
		t.Error(err, deleted.Errors)
	}
}

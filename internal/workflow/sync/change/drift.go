package change

import (
	"context"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// fingerprint changes whenever a field that davit applied may have. It is made
// of metadata alone, and ignores the status of kinds that count generations:
// whoever changes a field takes it out of davit's entry in managedFields.
func fingerprint(live *object.Object) string {
	metadata := live.Get("metadata")
	generation := metadata.Get("generation").Raw
	if generation == "" {
		return strings.Clone(metadata.Get("resourceVersion").Str)
	}
	return declared.Digest([]byte(generation + appliedEntries(metadata)))
}

// appliedEntries returns the text of the entries of managedFields that syncs have written.
func appliedEntries(metadata gjson.Result) (entries string) {
	for _, entry := range metadata.Get("managedFields").Array() {
		isApply := entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply)
		if isApply && strings.HasPrefix(entry.Get("manager").Str, cluster.FieldManager) {
			entries += entry.Get("time").Str + entry.Get("fieldsV1").Raw
		}
	}
	return entries
}

// isApplied reports whether this very manifest is the last one applied to live.
func isApplied(m *declared.Manifest, entry inventory.Entry, live *object.Object) bool {
	return entry.UID == live.UID && entry.Manifest == m.Digest()
}

// verify returns the metadata of the live objects that need no comparison,
// since neither they nor their manifests have changed since the last sync.
func (p Planner) verify(ctx context.Context, set declared.Set, manifests declared.List) map[object.Key]*object.Object {
	entries := p.Inventory.Entries
	same := manifests.Where(func(m *declared.Manifest) bool {
		return entries[m.Key].Manifest != "" && entries[m.Key].Manifest == m.Digest()
	})
	found := p.Client.GetMetadataByKeys(ctx, set.Future, same.Keys())
	verified := make(map[object.Key]*object.Object, len(same))
	for _, m := range same {
		entry, live := entries[m.Key], found[m.Key].Object
		if live != nil && live.UID == entry.UID && live.Annotation(quiesce.Annotation) == "" &&
			(m.IgnoreDrift || fingerprint(live) == entry.Live) {
			verified[m.Key] = live
		}
	}
	return verified
}

// adjust returns the manifests that take some values from their live objects.
func (p Planner) adjust(ctx context.Context, set declared.Set, req Request) (map[object.Key]*object.Object, error) {
	entries := p.Inventory.Entries
	open := req.Manifests.Where(func(m *declared.Manifest) bool {
		return req.Verified[m.Key] == nil && (toleratesDrift(m, entries[m.Key]) || isUncounted(m, set.Served))
	})
	found := p.Client.GetByKeys(ctx, set.Future, open.Keys())
	adjusted := map[object.Key]*object.Object{}
	for _, m := range open {
		live, err := found[m.Key].Object, found[m.Key].Err
		if err == nil && live != nil {
			adjusted[m.Key], err = withLiveValues(m, entries[m.Key], live, set.Served)
		}
		if err != nil {
			return nil, Failure("read "+m.Key.Short(), err)
		}
	}
	return adjusted, nil
}

// toleratesDrift reports whether a manifest has ignored fields, and its author has not just changed them.
func toleratesDrift(m *declared.Manifest, entry inventory.Entry) bool {
	return len(m.Ignored) > 0 && (entry.Ignored == "" || entry.Ignored == ignoredDigest(m) || entry.Manifest == m.Digest())
}

// isUncounted reports whether a manifest is of a kind that scales, and has no count.
func isUncounted(m *declared.Manifest, served *object.Catalog) bool {
	resource, _ := served.Lookup(m.Key.GroupKind())
	return resource.Has("scale") && m.Get("spec.replicas").Type == gjson.Null
}

// withLiveValues returns a manifest with the live values of its ignored fields, and with the live count where applying
// it would reset that to 1. The latter ends when something else, such as an autoscaler, sets the count and so takes
// the field over. It returns nil if the manifest is to be applied as it is.
func withLiveValues(m *declared.Manifest, entry inventory.Entry, live *object.Object, served *object.Catalog) (*object.Object, error) {
	tolerates := toleratesDrift(m, entry)
	keepsCount := isUncounted(m, served) && live.Get("spec.replicas").Exists() && (m.Method != appspec.Apply || ownsReplicas(live))
	if !tolerates && !keepsCount {
		return nil, nil
	}
	return m.Edit(func(u *unstructured.Unstructured) error {
		if keepsCount {
			declared.SetField(u, live.Get("spec.replicas").Int(), "spec", "replicas")
		}
		if !tolerates {
			return nil
		}
		current, err := live.Unstructured()
		if err != nil {
			return err
		}
		for _, path := range m.Ignored {
			copyField(u.Object, current.Object, path)
		}
		return nil
	})
}

var replicasPath = fieldpath.MakePathOrDie("spec", "replicas")

func ownsReplicas(live *object.Object) bool {
	return slices.ContainsFunc(live.Managers(), func(m object.Manager) bool {
		return m.Name == cluster.FieldManager && m.Operation == metav1.ManagedFieldsOperationApply && m.Owned().Has(replicasPath)
	})
}

package archive

import (
	"encoding/json"
	"reflect"
	"testing"

	"davit.dev/davit/internal/model/scope"
)

// Retention groups backups by their scope, so the texts and hashes here are those of layout 1, byte for byte.
func TestFilterIsStoredAndHashedAsInLayout1(t *testing.T) {
	t.Parallel()
	a := []string{"a"}
	for name, test := range map[string]struct {
		filter       scope.Filter
		stored, hash string
	}{
		"everything":             {scope.Filter{}, `{}`, ""},
		"everything, or nothing": {scope.Filter{AllowEmpty: true}, `{}`, ""},
		"namespaces": {
			scope.Filter{IncludeNamespaces: []string{"shop"}},
			`{"filter":{"includeNamespaces":["shop"]}}`, "83cc66974fd74766",
		},
		"an empty selection is allowed": {
			scope.Filter{IncludeNamespaces: []string{"shop"}, AllowEmpty: true},
			`{"filter":{"includeNamespaces":["shop"]}}`, "83cc66974fd74766",
		},
		"alternatives": {
			scope.Filter{OrSelector: "app=a or tier in (web,db)", AllowEmpty: true},
			`{"filter":{"orSelectors":["app=a","tier in (web,db)"]}}`, "bed1205a78e0b4c4",
		},
		"every field": {
			scope.Filter{
				IncludeNamespaces: a, ExcludeNamespaces: a, IncludeResources: a, ExcludeResources: a, IncludeClusterResources: new(false),
				IncludeClusterScopedResources: a, ExcludeClusterScopedResources: a, IncludeNamespaceScopedResources: a,
				ExcludeNamespaceScopedResources: a, IncludeNames: a, ExcludeNames: a, Selector: "a", OrSelector: "a",
			},
			`{"filter":{"includeNamespaces":["a"],"excludeNamespaces":["a"],"includeResources":["a"],"excludeResources":["a"],` +
				`"includeClusterResources":false,"includeClusterScopedResources":["a"],"excludeClusterScopedResources":["a"],` +
				`"includeNamespaceScopedResources":["a"],"excludeNamespaceScopedResources":["a"],"includeNames":["a"],` +
				`"excludeNames":["a"],"selector":"a","orSelectors":["a"]}}`, "9edc9bd27f6a05a1",
		},
	} {
		m := Manifest{Selection: scope.Rules{Filter: test.filter}}
		m.Source.UID = "cluster"
		if stored, err := json.Marshal(m.Selection); err != nil || string(stored) != test.stored || m.scope() != test.hash {
			t.Errorf("%s: stored as %s with the hash %q (%v); want %s and %q", name, stored, m.scope(), err, test.stored, test.hash)
		}
		var read scope.Rules
		test.filter.AllowEmpty = false
		if err := json.Unmarshal([]byte(test.stored), &read); err != nil || !reflect.DeepEqual(read.Filter, test.filter) {
			t.Errorf("%s: read as %+v (%v)", name, read.Filter, err)
		}
	}
}

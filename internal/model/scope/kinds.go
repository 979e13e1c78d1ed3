package scope

import (
	"slices"

	"davit.dev/davit/internal/model/report"

	"davit.dev/davit/internal/model/object"
)

// List is one of a filter's lists.
type List struct {
	Setting report.Setting
	Entries *[]string
	// For a list of resources: whether it includes or excludes, and in which scopes.
	Includes, Cluster, Namespaced bool
}

// ResourceLists returns the lists of kinds, those that exclude first.
func (f *Filter) ResourceLists() []List {
	return []List{
		{Setting: "excludeResources", Entries: &f.ExcludeResources, Cluster: true, Namespaced: true},
		{Setting: "excludeClusterScopedResources", Entries: &f.ExcludeClusterScopedResources, Cluster: true},
		{Setting: "excludeNamespaceScopedResources", Entries: &f.ExcludeNamespaceScopedResources, Namespaced: true},
		{Setting: "includeResources", Entries: &f.IncludeResources, Includes: true, Cluster: true, Namespaced: true},
		{Setting: "includeClusterScopedResources", Entries: &f.IncludeClusterScopedResources, Includes: true, Cluster: true},
		{Setting: "includeNamespaceScopedResources", Entries: &f.IncludeNamespaceScopedResources, Includes: true, Namespaced: true},
	}
}

// AppliesTo reports whether the list has entries, and a say on a kind of this scope.
func (l List) AppliesTo(r object.Resource) bool {
	return len(*l.Entries) > 0 && (r.Namespaced && l.Namespaced || !r.Namespaced && l.Cluster)
}

// BarKind says why a kind is out on every route, or "".
func (f *Filter) BarKind(r object.Resource) string {
	if !r.Namespaced && f.IncludeClusterResources != nil && !*f.IncludeClusterResources {
		return "excluded by --include-cluster-resources=false"
	}
	for _, list := range f.ResourceLists() {
		if !list.Includes && list.AppliesTo(r) && MatchesGlob(*list.Entries, r.Name()) {
			return "excluded by " + list.Setting.String()
		}
	}
	// No object can be restored without its Namespace and its definition.
	if kind := r.GroupKind(); kind == object.Namespace || kind == object.CustomResourceDefinition {
		return ""
	}
	return f.MissesIncludeList(r)
}

// MissesIncludeList names the include list that leaves a kind out, or returns "".
func (f *Filter) MissesIncludeList(r object.Resource) string {
	for _, list := range f.ResourceLists() {
		if list.Includes && list.AppliesTo(r) && !MatchesGlob(*list.Entries, r.Name()) {
			return "left out by " + list.Setting.String()
		}
	}
	return ""
}

// NamesKind reports whether an include list has a kind by name, not through a glob.
func (f *Filter) NamesKind(r object.Resource) bool {
	return slices.ContainsFunc(f.ResourceLists(), func(list List) bool {
		return list.Includes && list.AppliesTo(r) && slices.Contains(*list.Entries, r.Name())
	})
}

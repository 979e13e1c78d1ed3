package workflow

import (
	"context"
	"maps"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/objects/selection"
)

// Selection returns what a request selects. If its filter says nothing of
// namespaces, that is its own namespace, or all if it has none.
func (e Env) Selection(filter v1alpha1.Filter, sets v1alpha1.Sets, namespace string) selection.Request {
	request := e.Files.Selection
	request.Filter, request.NoDefaultSets = scope.Filter(filter), sets.NoDefaultResourceSets
	if !NamesNamespaces(filter) && namespace != "" {
		request.Filter.IncludeNamespaces, request.NamespaceDefaulted = []string{namespace}, true
	}
	request.SetNames = slices.Concat(request.SetNames, sets.ResourceSetNames)
	if sets.ResourceSetName != "" {
		request.SetNames = append(request.SetNames, sets.ResourceSetName)
	}
	return request
}

// NamesNamespaces reports whether a filter overrides the default of the request's own namespace.
func NamesNamespaces(f v1alpha1.Filter) bool {
	return len(f.IncludeNamespaces)+len(f.ExcludeNamespaces) > 0
}

// MappedFilter lets a request that only says what to rename take just that.
func MappedFilter(f v1alpha1.Filter, m v1alpha1.Mappings) v1alpha1.Filter {
	if !NamesNamespaces(f) {
		f.IncludeNamespaces = slices.Sorted(maps.Keys(m.NamespaceMappings))
	}
	return f
}

// FitToRights keeps a run within its namespaces, if it asks for no more and its
// user has no rights beyond. The cluster-scoped objects that would come along
// are then the platform's: the user could neither read nor restore them.
func FitToRights(ctx context.Context, user *cluster.Client, request *selection.Request) error {
	if !request.Filter.KeepsToNamedNamespaces() {
		return nil
	}
	for _, action := range []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: cluster.Volumes.Plural},
		{Verb: "list", Group: rbacv1.GroupName, Resource: "clusterrolebindings"},
	} {
		if allowed, err := user.Allowed(ctx, action); allowed || err != nil {
			return err
		}
	}
	request.NamespacesOnly = true
	request.Record(report.BeyondRights.Newf("the account has rights only in namespaces, so cluster-scoped objects such as CRDs are left out"))
	return nil
}

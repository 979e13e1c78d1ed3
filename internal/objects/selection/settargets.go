package selection

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"davit.dev/davit/internal/model/scope"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// lacks returns the finding that a set names something which is not there.
func lacks(set scope.Set, format string, args ...any) report.Finding {
	f := report.SetTargetMissing.Newf("resource set %s: "+format, append([]any{set.Name}, args...)...)
	if set.Default || set.Rancher {
		return f.AsNote()
	}
	return f
}

// narrowedTo tells if a set reaches beyond the one namespace that is taken.
func narrowedTo(set scope.Set, namespace string) report.Findings {
	if !slices.ContainsFunc(set.Selectors, func(s v1alpha1.ResourceSelector) bool {
		return s.NamespaceRegexp != "" && s.NamespaceRegexp != "^"+namespace+"$" ||
			slices.ContainsFunc(s.Namespaces, func(name string) bool { return name != namespace })
	}) {
		return nil
	}
	f := report.SetNarrowed.Newf("resource set %s names other namespaces, but only %s is taken", set.Name, namespace).
		Remedyf(`set spec.includeNamespaces to ["*"] to take them, or to [%q] if that is meant`, namespace)
	if set.Default {
		f = f.AsNote()
	}
	return report.Findings{f}
}

// checkSetTargets finds what the sets name in vain, which in a union would go unnoticed.
func (s *selector) checkSetTargets(ctx context.Context) error {
	if s.rules.Keys != nil || s.options.Stored {
		return nil
	}
	for _, selector := range s.setSelectors {
		if !s.checkSetKinds(selector) {
			continue
		}
		var kinds []*kindRule
		for _, r := range s.catalog.Resources() {
			if selector.coversKind(r) {
				kinds = append(kinds, s.kinds[r.GroupKind()])
			}
		}
		if slices.ContainsFunc(kinds, func(k *kindRule) bool { return k.Namespaced }) {
			s.checkSetNamespaces(selector)
		}
		s.checkSetNames(ctx, selector, kinds)
	}
	return ctx.Err()
}

// checkSetKinds reports whether the selector's API version is served.
func (s *selector) checkSetKinds(selector *setSelector) bool {
	if selector.APIVersion != "" && s.catalog.GroupError(selector.groupVersion.Group) != nil {
		return false
	}
	var served []object.Resource
	var names []string
	for _, r := range s.catalog.Resources() {
		if selector.coversVersion(r) {
			served, names = append(served, r), append(names, r.Kind, r.Plural)
		}
	}
	if len(served) == 0 {
		s.checkSetVersion(selector)
		return false
	}
	for _, kind := range slices.Concat(selector.Kinds, selector.ExcludeKinds) {
		if scope.IsGlob(kind) || slices.ContainsFunc(served, func(r object.Resource) bool { return selector.means(kind, r) }) {
			continue
		}
		f := lacks(selector.set, "%s has no kind %q%s", cmp.Or(selector.APIVersion, s.sourceName()), kind, report.DidYouMean(kind, names))
		if f.Severity == report.Gap && !slices.Contains(selector.Kinds, kind) {
			f = report.FilterIdle.Newf("%s", f.Message)
		}
		s.record(f)
	}
	return true
}

// checkSetVersion judges an API version that is not served. A set may name
// several versions of a group, or a group that is not installed here.
func (s *selector) checkSetVersion(selector *setSelector) {
	group, slip := selector.groupVersion.Group, false
	for _, r := range s.catalog.Resources() {
		if r.Group == group && group != "" && slices.ContainsFunc(selector.set.Selectors, func(other v1alpha1.ResourceSelector) bool {
			named, _ := schema.ParseGroupVersion(other.APIVersion)
			return named.Group == group && r.Serves(named.Version)
		}) {
			return
		}
		slip = slip || r.Group == group || report.Nearest(group, []string{r.Group}) != "" ||
			slices.ContainsFunc(selector.Kinds, func(kind string) bool { return selector.means(kind, r) })
	}
	f := lacks(selector.set, "%s does not serve %q, so that selector picks nothing", s.sourceName(), selector.APIVersion).Remedyf("see 'kubectl api-versions'")
	if !slip {
		f = f.AsNote()
	}
	s.record(f)
}

func (s *selector) checkSetNamespaces(selector *setSelector) {
	n := &s.namespaces
	for _, name := range selector.Namespaces {
		_, exists := n.known[name]
		// A user who may not list namespaces knows only of those in the filter.
		if !exists && (n.listErr == nil || s.namedNamespaces[name]) && !scope.MatchesGlob(s.rules.Filter.ExcludeNamespaces, name) {
			s.record(lacks(selector.set, "%s has no namespace %q%s", s.sourceName(), name, report.DidYouMean(name, slices.Collect(maps.Keys(n.known)))))
		}
	}
}

// checkSetNames wants one object for each name, among all of the selector's kinds and namespaces.
func (s *selector) checkSetNames(ctx context.Context, selector *setSelector, kinds []*kindRule) {
	if len(selector.ResourceNames) == 0 || len(kinds) == 0 {
		return
	}
	absent := map[string]bool{}
	for _, name := range selector.ResourceNames {
		if !scope.MatchesGlob(s.rules.Filter.ExcludeNames, name) {
			absent[name] = true
		}
	}
	var others []string
	for key := range s.members {
		if absent[key.Name] && selector.coversNamespace(key.Namespace) && slices.Contains(kinds, s.kinds[key.GroupKind()]) {
			delete(absent, key.Name)
		}
	}
	// The rest may exist all the same, and have been filtered out.
	for _, k := range kinds {
		if len(absent) == 0 {
			return
		}
		err := s.survey(ctx, selector, k, func(o *object.Object) error {
			if selector.coversNamespace(o.Key.Namespace) {
				delete(absent, o.Key.Name)
				others = append(others, o.Key.Name)
			}
			return nil
		})
		if err != nil { // If the kind is selected, that it cannot be read is a gap already.
			return
		}
	}
	what := "object"
	if len(kinds) == 1 {
		what = kinds[0].Kind
	}
	for name := range absent {
		s.record(lacks(selector.set, "there is no %s %q%s", what, name, report.DidYouMean(name, others)))
	}
}

// survey visits the objects of a kind that a selector may mean, whatever the filter says.
func (s *selector) survey(ctx context.Context, selector *setSelector, k *kindRule, visit func(*object.Object) error) error {
	if k.Namespaced && (len(selector.Namespaces) == 0 || selector.namespaces != nil) {
		if !supports(k.Resource, "list") {
			return nil
		}
		return s.search(ctx, k, "", visit)
	}
	for _, key := range selector.named(k) {
		o, err := s.get(ctx, k, key)
		if err == nil {
			err = visit(o)
		}
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsMethodNotSupported(err) {
			return err
		}
	}
	return nil
}

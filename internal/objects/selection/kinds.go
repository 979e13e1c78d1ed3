package selection

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/scope"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// resolveResources spells every resource in the filter as plural.group, so that
// the filter means the same in any cluster.
func (s *selector) resolveResources() error {
	for _, list := range s.rules.Filter.ResourceLists() {
		var resolved []string
		for _, entry := range *list.Entries {
			names, err := s.resolveResource(list, strings.ToLower(entry))
			if err != nil {
				return err
			}
			resolved = append(resolved, names...)
		}
		*list.Entries = sortedSet(resolved)
		if list.Includes {
			*list.Entries = s.withOriginals(*list.Entries)
		}
	}
	return nil
}

func (s *selector) resolveResource(list scope.List, entry string) ([]string, error) {
	found := resolveKind(s.catalog, entry)
	if len(found) == 0 {
		_, group, qualified := strings.Cut(entry, ".")
		if scope.IsGlob(entry) || s.options.Stored || qualified && s.catalog.GroupError(group) != nil {
			return []string{entry}, nil
		}
		return nil, report.Refusef("%s: %w", list.Setting, unknownKind(s.catalog, entry))
	}
	var names []string
	for _, r := range found {
		names = append(names, r.Name())
	}
	if !slices.ContainsFunc(found, list.AppliesTo) {
		s.record(report.FilterIdle.Newf("%s: %s has the other scope, so this entry matches nothing", list.Setting, entry))
	} else if slices.ContainsFunc(found, func(r object.Resource) bool { return s.originalOf(r).Name() != s.originalOf(found[0]).Name() }) {
		s.record(report.KindAmbiguous.Newf("%s: %q is taken to mean all of %s", list.Setting, entry, strings.Join(names, ", ")).Remedyf("write the group to mean one"))
	}
	return names, nil
}

// resolveKind returns what a name may mean. As in kubectl, the core group wins.
func resolveKind(catalog *object.Catalog, name string) []object.Resource {
	found := catalog.Resolve(name)
	if len(found) > 1 && found[0].Group == "" {
		return found[:1]
	}
	return found
}

func unknownKind(catalog *object.Catalog, name string) error {
	var known []string
	for _, r := range catalog.Resources() {
		known = append(known, r.Name(), r.Plural, strings.ToLower(r.Kind))
	}
	return fmt.Errorf("there is no resource %q%s", name, cmp.Or(report.DidYouMean(name, known), "; list them with 'kubectl api-resources'"))
}

// kindRule is what the rules say of a whole kind.
type kindRule struct {
	object.Resource
	// barred says why no object of the kind can be a member.
	barred string
	// passedOver says why its objects can only come as related.
	passedOver string
	// selectors are those of the sets' that cover the kind.
	selectors []*setSelector
	// named says that the filter or a set asks for the kind by name.
	named bool
}

func (k *kindRule) mayMatch() bool { return k.barred == "" && k.passedOver == "" }

// supports is true of every verb for a kind that came from another tool's archive, which records none.
func supports(r object.Resource, verb string) bool { return len(r.Verbs) == 0 || r.Can(verb) }

// secondEvents is the second name under which a cluster serves the same events.
var secondEvents = schema.GroupKind{Group: "events.k8s.io", Kind: "Event"}

func (s *selector) judgeKinds() {
	for _, r := range s.catalog.Resources() {
		k := &kindRule{Resource: r, barred: s.rules.Filter.BarKind(r)}
		for _, selector := range s.setSelectors {
			if selector.coversKind(r) || s.asksForAlias(selector, r) {
				k.selectors = append(k.selectors, selector)
			}
		}
		k.named = s.rules.Filter.NamesKind(r) || slices.ContainsFunc(k.selectors, (*setSelector).namesKinds)
		if s.rules.NamespacesOnly && !r.Namespaced && !k.named {
			k.barred = cmp.Or(k.barred, beyondRights)
		}
		if original := s.originalOf(r); original.Name() != r.Name() && !s.options.fromBackup {
			k.barred = "taken once, among " + original.Name()
		}
		k.passedOver = s.passOverKind(k)
		s.kinds[r.GroupKind()] = k
	}
	if first, second := s.kinds[object.Event], s.kinds[secondEvents]; first != nil && second != nil && first.mayMatch() {
		second.barred = "events are taken once, from the core group"
	}
}

const onlyIfRelated = "cluster-scoped objects come only if related, without --include-cluster-resources"

// passOverKind says why no object of a kind can match by itself, or "".
func (s *selector) passOverKind(k *kindRule) string {
	f, kind := &s.rules.Filter, k.GroupKind()
	if why := f.MissesIncludeList(k.Resource); why != "" {
		return why
	}
	if len(s.rules.Sets) > 0 && len(k.selectors) == 0 {
		return noSetPicksIt
	}
	// Events and computed views, such as metrics, change all the time and cannot be restored.
	fleeting := kind == object.Event || kind == secondEvents || !supports(k.Resource, "create")
	if fleeting && !k.named {
		return k.Name() + " cannot be restored, and are taken only if --include-resources names them"
	}
	if !k.Namespaced && kind != object.Namespace && s.clusterScopeReason() == "" {
		return onlyIfRelated
	}
	return ""
}

// clusterScopeReason says why cluster-scoped objects count by themselves, or "".
func (s *selector) clusterScopeReason() string {
	switch f := &s.rules.Filter; {
	case len(s.rules.Sets) > 0:
		return "cluster-scoped, and in a resource set"
	case f.IncludeClusterResources != nil:
		return "cluster-scoped, with --include-cluster-resources"
	case len(f.IncludeClusterScopedResources) > 0:
		return "in --include-cluster-scoped-resources"
	case f.CoversAllNamespaces() && (len(f.IncludeNamespaceScopedResources) == 0 || slices.Contains(f.IncludeNamespaceScopedResources, "*")):
		return "cluster-scoped, and all namespaces are selected"
	default:
		return ""
	}
}

// IsComputed reports whether an API group serves only views, so that nothing is lost while it is down.
func IsComputed(group string) bool {
	return slices.Contains([]string{"metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"}, group)
}

// mayCoverGroup reports whether the rules could match objects of a group whose kinds are unknown.
func (s *selector) mayCoverGroup(groupVersion schema.GroupVersion) bool {
	if s.rules.Keys != nil {
		return slices.ContainsFunc(s.rules.Keys, func(key object.Key) bool { return key.Group == groupVersion.Group })
	}
	if IsComputed(groupVersion.Group) {
		return false
	}
	if len(s.rules.Sets) > 0 && !slices.ContainsFunc(s.setSelectors, func(selector *setSelector) bool {
		return selector.APIVersion == "" || selector.APIVersion == groupVersion.String()
	}) {
		return false
	}
	suffix := "." + groupVersion.Group
	mayName := func(entry string) bool {
		_, group, qualified := strings.Cut(entry, ".")
		return scope.MatchesGlob([]string{group}, groupVersion.Group) || !qualified && scope.IsGlob(entry)
	}
	cluster, namespaced := true, true
	for _, list := range s.rules.Filter.ResourceLists() {
		shutsOut := scope.MatchesGlob(*list.Entries, "*"+suffix)
		if list.Includes {
			shutsOut = len(*list.Entries) > 0 && !shutsOut && !slices.ContainsFunc(*list.Entries, mayName)
		}
		if shutsOut {
			cluster, namespaced = cluster && !list.Cluster, namespaced && !list.Namespaced
		}
	}
	return namespaced || cluster && s.clusterScopeReason() != ""
}

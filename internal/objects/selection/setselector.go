package selection

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/scope"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

// setSelector is one selector of a resource set, ready to match.
type setSelector struct {
	v1alpha1.ResourceSelector
	set scope.Set
	// meanings has the kinds that each entry of Kinds and ExcludeKinds stands for.
	meanings map[string][]schema.GroupKind
	// reason is that of the objects it picks.
	reason       string
	groupVersion schema.GroupVersion
	labels       labels.Selector
	// The expressions are nil where the selector has none.
	kinds, names, excludedNames, namespaces *regexp.Regexp
}

func compileSet(set scope.Set, catalog *object.Catalog) ([]*setSelector, error) {
	var all []*setSelector
	for i, spec := range set.Selectors {
		selector, err := compileSelector(spec)
		if err != nil {
			return nil, fmt.Errorf("resource set %s, selector %d: %w", set.Name, i+1, err)
		}
		selector.set, selector.reason = set, "in resource set "+set.Name
		if set.AnySpelling {
			selector.resolveKinds(catalog)
		}
		all = append(all, selector)
	}
	return all, nil
}

func compileSelector(spec v1alpha1.ResourceSelector) (s *setSelector, err error) {
	s = &setSelector{ResourceSelector: spec, labels: labels.Everything()}
	if s.groupVersion, err = schema.ParseGroupVersion(spec.APIVersion); err != nil {
		return nil, fmt.Errorf("apiVersion %q is not like v1 or apps/v1", spec.APIVersion)
	}
	if spec.LabelSelectors != nil {
		if s.labels, err = metav1.LabelSelectorAsSelector(spec.LabelSelectors); err != nil {
			return nil, fmt.Errorf("labelSelectors: %w", err)
		}
	}
	for _, e := range []struct {
		field, text string
		compiled    **regexp.Regexp
	}{
		{"kindsRegexp", spec.KindsRegexp, &s.kinds},
		{"resourceNameRegexp", spec.ResourceNameRegexp, &s.names},
		{"excludeResourceNameRegexp", spec.ExcludeResourceNameRegexp, &s.excludedNames},
		{"namespaceRegexp", spec.NamespaceRegexp, &s.namespaces},
	} {
		if e.text == "" {
			continue
		}
		if *e.compiled, err = regexp.Compile(e.text); err != nil {
			return nil, fmt.Errorf("%s: %w; it is a regular expression, so write .* for anything", e.field, err)
		}
	}
	return s, nil
}

// passes is the rule for kinds, names and namespaces alike: one of a value's
// spellings is listed, or it matches the expression and is not excluded.
func passes(listed []string, expression *regexp.Regexp, excluded bool, spellings ...string) bool {
	switch {
	case containsAny(listed, spellings...):
		return true
	case expression == nil:
		return len(listed) == 0 && !excluded
	default:
		return !excluded && slices.ContainsFunc(spellings, expression.MatchString)
	}
}

func containsAny(list []string, values ...string) bool {
	return slices.ContainsFunc(values, func(value string) bool { return slices.Contains(list, value) })
}

func (s *setSelector) coversVersion(r object.Resource) bool {
	return s.APIVersion == "" || s.groupVersion.Group == r.Group && r.Serves(s.groupVersion.Version)
}

// means reports whether an entry of the selector's lists of kinds stands for r.
func (s *setSelector) means(entry string, r object.Resource) bool {
	return entry == r.Kind || entry == r.Plural || slices.Contains(s.meanings[entry], r.GroupKind())
}

// resolveKinds reads the lists of kinds as a filter's are read.
func (s *setSelector) resolveKinds(catalog *object.Catalog) {
	s.meanings = map[string][]schema.GroupKind{}
	for _, entry := range slices.Concat(s.Kinds, s.ExcludeKinds) {
		found := resolveKind(catalog, entry)
		if s.APIVersion != "" { // The group is given, so the core group has no precedence.
			found = catalog.Resolve(entry)
		}
		for _, r := range catalog.Resources() {
			if scope.IsGlob(entry) && scope.MatchesGlob([]string{strings.ToLower(entry)}, r.Name()) {
				found = append(found, r)
			}
		}
		for _, r := range found {
			s.meanings[entry] = append(s.meanings[entry], r.GroupKind())
		}
	}
}

func (s *setSelector) coversKind(r object.Resource) bool {
	meant := func(entry string) bool { return s.means(entry, r) }
	return s.coversVersion(r) &&
		(slices.ContainsFunc(s.Kinds, meant) || passes(s.Kinds, s.kinds, slices.ContainsFunc(s.ExcludeKinds, meant), r.Kind, r.Plural))
}

// named returns the objects of a kind that the selector names in full.
func (s *setSelector) named(k *kindRule) (keys []object.Key) {
	namespaces := s.Namespaces
	if !k.Namespaced {
		namespaces = []string{""}
	}
	for _, name := range s.ResourceNames {
		for _, namespace := range namespaces {
			keys = append(keys, k.Key(namespace, name))
		}
	}
	return keys
}

// namesKinds reports whether the selector asks for particular kinds, not for any.
func (s *setSelector) namesKinds() bool {
	if s.kinds != nil {
		return !s.kinds.MatchString("Anything")
	}
	return slices.ContainsFunc(s.Kinds, func(entry string) bool { return !scope.IsGlob(entry) })
}

func (s *setSelector) limitsNamespaces() bool { return len(s.Namespaces) > 0 || s.namespaces != nil }

func (s *setSelector) coversNamespace(name string) bool {
	return name == "" || passes(s.Namespaces, s.namespaces, false, name)
}

func anyCoversNamespace(selectors []*setSelector, name string) bool {
	return slices.ContainsFunc(selectors, func(s *setSelector) bool { return s.coversNamespace(name) })
}

// picks judges an object of a kind that the selector covers.
func (s *setSelector) picks(o *object.Object) bool {
	excluded := s.excludedNames != nil && s.excludedNames.MatchString(o.Key.Name)
	if !s.coversNamespace(o.Key.Namespace) || !passes(s.ResourceNames, s.names, excluded, o.Key.Name) ||
		!s.labels.Matches(labels.Set(o.Labels)) {
		return false
	}
	// Fields are compared here, not by the server, so that one list serves all selectors.
	for field, want := range s.FieldSelectors {
		steps := strings.Split(field, ".")
		for i, step := range steps {
			steps[i] = gjson.Escape(step)
		}
		got := o.Get(strings.Join(steps, "."))
		omittedZero := !got.Exists() && (want == "false" || want == "0")
		if got.String() != want && !omittedZero {
			return false
		}
	}
	return true
}

package rewrite

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
)

// Target picks objects. Each field that is set narrows it.
type Target struct {
	// Resource names the kinds as a user would. An object of a kind that Kind matches is taken as well.
	Resource string
	Kind     *regexp.Regexp

	Group, Version, Namespace, Name *regexp.Regexp
	Labels, Annotations             labels.Selector
	// Tests are Velero's conditions, which must all hold.
	Tests []TextOperation

	// kinds are those that Resource stands for.
	kinds []schema.GroupKind
}

// Resolve finds the target's kinds among those of a catalog.
func (t *Target) Resolve(catalog *object.Catalog) {
	found := catalog.Resolve(t.Resource)
	if prefix, group, wild := strings.Cut(t.Resource, "*"); wild && prefix == "" {
		found = slices.DeleteFunc(slices.Clone(catalog.Resources()), func(r object.Resource) bool {
			return !strings.HasSuffix(r.Name(), group)
		})
	}
	t.kinds = nil
	for _, r := range found {
		t.kinds = append(t.kinds, r.GroupKind())
	}
}

func (t Target) matches(o *object.Object) bool {
	fits := func(pattern *regexp.Regexp, text string) bool { return pattern == nil || pattern.MatchString(text) }
	ofKind := t.Resource == "" || slices.Contains(t.kinds, o.Key.GroupKind()) || t.Kind != nil && t.Kind.MatchString(o.Key.Kind)
	return ofKind && fits(t.Group, o.Key.Group) && fits(t.Version, o.Version()) &&
		fits(t.Namespace, o.Key.Namespace) && fits(t.Name, o.Key.Name) &&
		(t.Labels == nil || t.Labels.Matches(labels.Set(o.Labels))) &&
		(t.Annotations == nil || t.Annotations.Matches(labels.Set(o.Annotations()))) &&
		!slices.ContainsFunc(t.Tests, func(test TextOperation) bool { return !test.holds(o.Raw) })
}

// oneOf returns a pattern that matches exactly these texts, or nil for none.
func oneOf(texts ...string) *regexp.Regexp {
	if len(texts) == 0 {
		return nil
	}
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = regexp.QuoteMeta(text)
	}
	return regexp.MustCompile("^(?:" + strings.Join(quoted, "|") + ")$")
}

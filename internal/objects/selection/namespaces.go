package selection

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"davit.dev/davit/internal/model/scope"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// namespaces is what is known of the source's namespaces. They are read first,
// since one label can exclude all that a namespace holds.
type namespaces struct {
	// known has a name alone for a namespace that is not selected or not readable.
	known map[string]scope.Namespace
	// objects are those of the selected namespaces, as far as they could be read.
	objects map[string]*object.Object
	// unreadable has the error for each selected name that could not be read.
	unreadable map[string]error
	// listErr is set if the user may not list namespaces, and so known is not all.
	listErr error
	// selected are the names that pass the filter, sorted.
	selected []string
	// labelled has the exclusion label of each namespace that has one.
	labelled map[string]string
}

// barNamespace says why a namespace is not selected, or "".
func (s *selector) barNamespace(name string) string {
	f := &s.rules.Filter
	switch {
	case scope.MatchesGlob(f.ExcludeNamespaces, name):
		return "excluded by --exclude-namespaces"
	case s.namespaces.labelled[name] != "":
		return "excluded by its namespace's label " + s.namespaces.labelled[name]
	case len(f.IncludeNamespaces) > 0 && !s.namedNamespaces[name] && !scope.MatchesGlob(s.namespaceGlobs, name):
		return notSelected
	default:
		return ""
	}
}

func (s *selector) readNamespaces(ctx context.Context) error {
	n := &s.namespaces
	*n = namespaces{
		known: map[string]scope.Namespace{}, objects: map[string]*object.Object{},
		unreadable: map[string]error{}, labelled: map[string]string{},
	}
	for _, namespace := range s.options.knownNamespaces {
		n.known[namespace.Name] = namespace
	}
	if k := s.kinds[object.Namespace]; k != nil {
		n.listErr = s.source.List(ctx, k.Resource, Query{}, s.noteNamespace)
		if n.listErr != nil && !apierrors.IsForbidden(n.listErr) {
			return fmt.Errorf("list namespaces: %w", n.listErr)
		}
		if err := s.getNamedNamespaces(ctx, k); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.known)) {
		if s.barNamespace(name) == "" {
			n.selected = append(n.selected, name)
		} else if s.namedNamespaces[name] {
			s.record(report.FilterIdle.On(object.NamespaceKey(name), "namespace %s is named, but %s", name, s.barNamespace(name)))
		}
	}
	return s.checkNamespaceNames()
}

func (s *selector) noteNamespace(o *object.Object) error {
	n, name := &s.namespaces, o.Key.Name
	n.known[name] = scope.Namespace{Name: name}
	n.labelled[name] = s.exclusionLabel(o.Labels)
	if s.barNamespace(name) == "" {
		n.known[name] = scope.Namespace{Name: name, Labels: o.Labels, Annotations: o.Annotations()}
		n.objects[name] = o
	}
	return nil
}

// getNamedNamespaces serves a user who may not list namespaces.
func (s *selector) getNamedNamespaces(ctx context.Context, k *kindRule) error {
	if s.namespaces.listErr == nil {
		return nil
	}
	if s.rules.Keys == nil && (len(s.namedNamespaces) == 0 || len(s.namespaceGlobs) > 0) {
		return report.Refusef("you may not list namespaces, so name each of yours in full, as in -n shop: %w", s.namespaces.listErr)
	}
	for name := range s.namedNamespaces {
		o, err := s.source.Get(ctx, k.Resource, "", name)
		switch {
		case err == nil:
			_ = s.noteNamespace(o)
		case apierrors.IsForbidden(err):
			s.namespaces.known[name] = scope.Namespace{Name: name}
			s.namespaces.unreadable[name] = err
		case !apierrors.IsNotFound(err):
			return fmt.Errorf("read namespace %s: %w", name, err)
		}
	}
	return nil
}

// checkNamespaceNames refuses a name that is probably misspelt.
func (s *selector) checkNamespaceNames() error {
	if s.options.Stored || s.rules.Keys != nil {
		return nil
	}
	f, n := &s.rules.Filter, &s.namespaces
	names := slices.Collect(maps.Keys(n.known))
	lists := []scope.List{{Setting: "includeNamespaces", Entries: &f.IncludeNamespaces, Includes: true}}
	if n.listErr == nil {
		lists = append(lists, scope.List{Setting: "excludeNamespaces", Entries: &f.ExcludeNamespaces})
	}
	for _, list := range lists {
		for _, entry := range *list.Entries {
			if _, ok := n.known[entry]; ok {
				continue
			}
			if scope.IsGlob(entry) {
				if list.Includes && !slices.ContainsFunc(names, func(name string) bool { return scope.MatchesGlob([]string{entry}, name) }) {
					s.record(report.FilterIdle.Newf("%s: no namespace matches %q", list.Setting, entry))
				}
				continue
			}
			problem := report.Errorf("%s: %s has no namespace %q", list.Setting, s.sourceName(), entry)
			switch nearest := report.DidYouMean(entry, names); {
			case s.options.AllowEmpty:
				s.record(report.FilterIdle.Newf("%v%s", problem, nearest).AsNote())
			case nearest != "":
				return report.Refusef("%w%s", problem, nearest)
			default:
				return report.Refusef("%w; check the name, or pass %s to go on without it", problem, allowEmpty)
			}
		}
	}
	return nil
}

// admitNamespaces judges the Namespace objects that were read at the start.
func (s *selector) admitNamespaces(k *kindRule) error {
	for _, name := range s.namespaces.selected {
		if o := s.namespaces.objects[name]; o != nil {
			if err := s.consider(k, o); err != nil {
				return err
			}
		}
	}
	return nil
}

// usedNamespaces returns those that hold members, or that match by themselves
// whether or not their objects may be taken.
func (s *selector) usedNamespaces() []scope.Namespace {
	used := map[string]bool{}
	for key := range s.members {
		used[key.Namespace] = true
	}
	delete(used, "")
	for name, o := range s.namespaces.objects {
		k := s.kinds[object.Namespace]
		verdict, _ := s.match(k, o)
		if s.members[o.Key] != nil || s.rules.Keys == nil && k.passedOver == "" && !o.Terminating && verdict == matched {
			used[name] = true
		}
	}
	var all []scope.Namespace
	for _, name := range slices.Sorted(maps.Keys(used)) {
		namespace := s.namespaces.known[name]
		namespace.Name = name
		all = append(all, namespace)
	}
	return all
}

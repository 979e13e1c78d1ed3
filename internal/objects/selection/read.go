package selection

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"davit.dev/davit/internal/model/scope"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
)

const (
	// parallelReads bounds the objects in memory; the client bounds the requests.
	parallelReads = 16
	// fewNamespaces can always be listed one by one. More are listed with one
	// request for the whole cluster, if they are at least 1 in wideShare of it.
	fewNamespaces, wideShare = 3, 10
	// fewObjects of one kind are read one by one; for more, the kind is listed.
	fewObjects = 32
)

// inParallel runs fn for each item, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, fn func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return fn(groupCtx, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// listing is one list request.
type listing struct {
	kind  *kindRule
	query Query
	// instead are the namespaces to list one by one if this one is forbidden.
	instead []string
}

// list considers the objects of those kinds that were not listed before.
func (s *selector) list(ctx context.Context, kinds []*kindRule) error {
	var listings, narrower []listing
	for _, k := range kinds {
		if !s.listed[k.GroupKind()] {
			s.listed[k.GroupKind()] = true
			listings = append(listings, s.planListings(k)...)
		}
	}
	var mu sync.Mutex // guards narrower
	run := func(ctx context.Context, l listing) error {
		err := s.source.List(ctx, l.kind.Resource, l.query, func(o *object.Object) error { return s.consider(l.kind, o) })
		if apierrors.IsForbidden(err) && len(l.instead) > 0 && !errors.As(err, new(emitError)) {
			mu.Lock()
			defer mu.Unlock()
			narrower = append(narrower, l.split()...)
			return nil
		}
		return s.absorb(ctx, l.kind, l.query.Namespace, err)
	}
	if err := inParallel(ctx, listings, run); err != nil {
		return err
	}
	return inParallel(ctx, narrower, run)
}

func (s *selector) planListings(k *kindRule) []listing {
	wide := listing{kind: k}
	// A list that also serves to find related objects must not be narrowed by selectors.
	matchesOnly := s.wanted == nil && !s.table.FoundBySearch(k.GroupKind())
	if matchesOnly && len(s.labelSelectors) == 1 {
		wide.query.Labels = s.labelSelectors[0].String()
	}
	if !k.Namespaced {
		return []listing{wide}
	}
	wide.instead = slices.DeleteFunc(slices.Clone(s.namespaces.selected), func(name string) bool {
		return s.rules.Keys != nil && !s.namedNamespaces[name] ||
			matchesOnly && len(k.selectors) > 0 && !anyCoversNamespace(k.selectors, name)
	})
	n, all := len(wide.instead), len(s.namespaces.known)
	whole := n == all && s.rules.Filter.CoversAllNamespaces()
	if s.namespaces.listErr == nil && (whole || n > fewNamespaces && n*wideShare >= all) {
		return []listing{wide}
	}
	return wide.split()
}

func (l listing) split() (each []listing) {
	for _, namespace := range l.instead {
		each = append(each, listing{kind: l.kind, query: Query{Namespace: namespace, Labels: l.query.Labels}})
	}
	return each
}

// fetch considers particular objects, if they exist.
func (s *selector) fetch(ctx context.Context, keys []object.Key) error {
	byKind := map[*kindRule][]object.Key{}
	for _, key := range keys {
		if k := s.kinds[key.GroupKind()]; k != nil {
			byKind[k] = append(byKind[k], key)
		}
	}
	var many []*kindRule
	for k, keys := range byKind {
		if len(keys) > fewObjects && supports(k.Resource, "list") && k.GroupKind() != object.Namespace {
			many = append(many, k)
		}
	}
	earlier := maps.Clone(s.unlisted)
	if err := s.list(ctx, many); err != nil {
		return err
	}
	// That list was a short cut. What it missed is read by name.
	maps.DeleteFunc(s.unlisted, func(key scope.Unlisted, u failure) bool {
		_, old := earlier[key]
		return !old && (s.rules.Keys != nil || !s.table.FoundBySearch(u.resource.GroupKind()))
	})
	rest := slices.DeleteFunc(slices.Clone(keys), func(key object.Key) bool {
		return s.kinds[key.GroupKind()] == nil || s.members[key] != nil || s.rejected[key] != ""
	})
	return inParallel(ctx, rest, func(ctx context.Context, key object.Key) error {
		k := s.kinds[key.GroupKind()]
		o, err := s.get(ctx, k, key)
		switch {
		case err == nil:
			return s.consider(k, o)
		case apierrors.IsNotFound(err):
			return nil
		default:
			return s.absorb(ctx, k, key.Namespace, err)
		}
	})
}

func (s *selector) get(ctx context.Context, k *kindRule, key object.Key) (*object.Object, error) {
	if key.Is(object.Namespace) {
		if o, err := s.namespaces.objects[key.Name], s.namespaces.unreadable[key.Name]; o != nil || err != nil {
			return o, err
		}
	}
	// A reference is free text, and may be no name at all.
	if !k.Namespaced && key.Namespace != "" || !isPathSegment(key.Name) || k.Namespaced && !isPathSegment(key.Namespace) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: k.Group, Resource: k.Plural}, key.Name)
	}
	return s.source.Get(ctx, k.Resource, key.Namespace, key.Name)
}

func isPathSegment(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/%")
}

// absorb records a failed read as a gap. It returns only what must end the selection.
func (s *selector) absorb(ctx context.Context, k *kindRule, namespace string, err error) error {
	if err == nil || ctx.Err() != nil || errors.As(err, new(emitError)) {
		return err
	}
	s.noteUnlisted(k.Resource, namespace, err)
	return nil
}

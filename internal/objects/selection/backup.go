package selection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
)

// FromBackup selects among a backup's objects. A damaged object that the rules may
// have covered is a gap in the result, and the rest are still selected. known
// may add kinds that a filter can name, since an imported backup knows few.
func FromBackup(ctx context.Context, r *archive.Reader, rules scope.Rules, options Options, known ...object.Resource) (*Result, error) {
	s := &backupSource{reader: r, catalog: backupCatalog(r.Manifest, known), damaged: map[object.Key]error{}}
	options.fromBackup, options.knownNamespaces, options.lost = true, r.Manifest.Namespaces, s.lost
	options.ignoreExclusionLabels = r.Manifest.Selection.Keys != nil
	rules.Relations = slices.Concat(r.Manifest.Selection.Relations, rules.Relations)
	rules.Platforms, options.holds = platform.Overlay(r.Manifest.Selection.Platforms, rules.Platforms), r.Manifest.Has
	result, err := Select(ctx, s, rules, options)
	switch {
	case s.storeErr != nil: // whatever the selection made of the objects that it did not get
		return nil, s.storeErr
	case report.IsRefusal(err) && len(s.damaged) > 0: // the filter may be right
		return nil, fmt.Errorf("%s; %s", err.Error(), report.Some(s.lost().Lines(), 3))
	}
	return result, err
}

// lost names what is damaged in the backup, as far as it was read.
func (s *backupSource) lost() (gaps report.Findings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.SortedFunc(maps.Keys(s.damaged), object.Key.Compare) {
		gaps = append(gaps, report.BackupDamaged.On(key, "%v", s.damaged[key]).Remedyf("take that object from another backup"))
	}
	if s.reader.Salvaged != "" {
		gaps = append(gaps, s.reader.Manifest.Gaps()...)
	}
	return gaps
}

// backupCatalog has the source's kinds, and those of known that it lacks.
func backupCatalog(m *archive.Manifest, known []object.Resource) *object.Catalog {
	others := object.NewCatalog(known)
	resources := slices.Concat(known, m.Resources)
	for i := range resources {
		if other, ok := others.Lookup(resources[i].GroupKind()); ok && resources[i].ShortNames == nil {
			resources[i].ShortNames = other.ShortNames
		}
		// Whatever is in a backup was wanted, and can be listed.
		resources[i].Verbs = nil
	}
	return object.NewCatalog(resources)
}

// backupSource is a backup as a Source.
type backupSource struct {
	reader  *archive.Reader
	catalog *object.Catalog

	mu      sync.Mutex
	damaged map[object.Key]error
	// storeErr is a failure of the store, which a selection would take for a gap.
	storeErr error
}

func (s *backupSource) Catalog() *object.Catalog { return s.catalog }

func (s *backupSource) List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	keys := s.reader.KeysOf(r.GroupKind())
	if q.Namespace != "" {
		keys = keys[sort.Search(len(keys), func(i int) bool { return keys[i].Namespace >= q.Namespace }):]
		keys = keys[:sort.Search(len(keys), func(i int) bool { return keys[i].Namespace > q.Namespace })]
	}
	var visitErr error
	err := s.reader.Objects(ctx, keys, func(key object.Key, o *object.Object, err error) error {
		if err != nil {
			s.note(key, err)
			return nil
		}
		visitErr = visit(o)
		return visitErr
	})
	if err != nil && visitErr == nil {
		s.note(object.Key{}, err)
	}
	return err
}

func (s *backupSource) Get(ctx context.Context, r object.Resource, namespace, name string) (*object.Object, error) {
	key := r.Key(namespace, name)
	if s.reader.Manifest.Has(key) {
		o, err := s.reader.Object(ctx, key)
		if err == nil {
			return o, nil
		}
		s.note(key, err)
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Group: r.Group, Resource: r.Plural}, name)
}

func (s *backupSource) note(key object.Key, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, repo.ErrDamaged) {
		s.damaged[key] = err
	} else {
		s.storeErr = err
	}
}

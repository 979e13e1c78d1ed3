package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// IsPart reports whether an object is a part of some app's record.
func IsPart(o *object.Object) bool {
	role := o.Labels[object.InventoryLabel]
	return o.Key.Is(object.Secret) && (role == headLabel || role == partLabel)
}

// Found is an app, and the store that has it.
type Found struct {
	*App
	Store *Store
}

// Find returns the apps of every namespace if the user may read them, and
// otherwise of those namespaces among some that the user may read.
func Find(ctx context.Context, client *cluster.Client, namespaces []string) (found []Found, _ error) {
	store := NewStore(client, "")
	secrets, err := store.heads(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		err = nil
		for _, namespace := range namespaces {
			more, err := store.heads(ctx, namespace)
			if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
			secrets = append(secrets, more...)
		}
	}
	for _, secret := range secrets {
		store := NewStore(client, secret.Namespace)
		// One team's damaged record must not stop another's move.
		if app, err := store.openListed(ctx, secret); err == nil {
			found = append(found, Found{app, store})
		}
	}
	return found, err
}

// Move describes how an app's objects have moved.
type Move struct {
	// Entries are the new entries, by the keys of the old ones.
	Entries map[object.Key]Entry
	// Namespace is the app's own, afterwards.
	Namespace string
	// Within says that the app stays in its store, where the new entries take the old ones' place.
	Within bool
	// Rename, if set, gives a stored manifest its new names.
	Rename func(*object.Object) (*object.Object, error)
}

// Receive records in s the objects of an app that have moved.
func (s *Store) Receive(ctx context.Context, from Found, move Move, timeout time.Duration) error {
	hold, err := s.Lock(ctx, from.Name, timeout)
	if err != nil {
		return err
	}
	defer hold.Release()
	ctx, cancel := hold.Guard(ctx)
	defer cancel()
	app, err := s.Load(ctx, from.Name)
	if err != nil {
		return err
	}
	if move.Within {
		maps.DeleteFunc(app.Entries, func(key object.Key, _ Entry) bool { _, moved := move.Entries[key]; return moved })
	} else if app.isApartFrom(move) {
		return fmt.Errorf("namespace %s has the record of another app named %q", s.namespace, app.Name)
	}
	// An app of which a part stays behind keeps its namespace, or a sync in the new one would prune that part unasked.
	if !move.Within || !app.hasObjectsIn(app.Namespace) {
		app.Namespace = move.Namespace
	}
	for old, entry := range move.Entries {
		// What the digests stood for was another object.
		entry.Live, entry.Pending = "", false
		if entry.Key != old {
			entry.Manifest = ""
		}
		app.Entries[entry.Key] = entry
	}
	app.State, app.Owed = from.State, from.Owed
	if app.Namespace == move.Namespace {
		if err := s.copyManifests(ctx, from, app, move); err != nil {
			return err
		}
	}
	return s.Save(ctx, app)
}

func (a *App) hasObjectsIn(namespace string) bool {
	for key, entry := range a.Entries {
		if namespace != "" && key.Namespace == namespace && entry.Role != Hook {
			return true
		}
	}
	return false
}

// isApartFrom reports whether a record is of a deployment in other namespaces than
// those of a move. If they shared it, a sync of either would prune the other.
func (a *App) isApartFrom(move Move) bool {
	arriving := map[string]bool{}
	for _, entry := range move.Entries {
		arriving[entry.Key.Namespace] = true
	}
	apart := false
	for key := range a.Entries {
		if key.Namespace == "" {
			continue
		} else if arriving[key.Namespace] {
			return false
		}
		apart = true
	}
	return apart
}

func (s *Store) copyManifests(ctx context.Context, from Found, to *App, move Move) error {
	hooks, err := from.Store.DeleteHooks(ctx, from.App)
	var revision []*object.Object
	if err == nil && from.HasRevision() {
		revision, err = from.Store.Revision(ctx, from.App)
	}
	for _, manifests := range [][]*object.Object{hooks, revision} {
		for i := 0; i < len(manifests) && err == nil && move.Rename != nil; i++ {
			manifests[i], err = move.Rename(manifests[i])
		}
	}
	if err != nil {
		return err
	}
	return cmp.Or(s.SetDeleteHooks(ctx, to, hooks), s.SetRevision(ctx, to, revision))
}

package migrate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

// inventories makes the records of `davit sync` follow the app.
type inventories struct {
	route route
	// namespaces are those of the source that may have one.
	namespaces []string
	made       sets.Set[object.Key]
	timeout    time.Duration
}

func (r *run) inventories() inventories {
	namespaces := sets.New(r.store.Record().Namespaces...).Insert(inventory.DefaultNamespace, r.store.Namespace())
	return inventories{r.route, sets.List(namespaces), madeAtDestination(r.store.Record()), timeoutOf(r.request)}
}

func madeAtDestination(r *record.Record) sets.Set[object.Key] {
	return sets.New(r.Created...).Insert(r.Volumes.Targets()...)
}

// move lets a sync know the app's objects at the destination for its own. It
// leaves out those that were there before, which a prune must not take.
func (i inventories) move(ctx context.Context, a *app) report.Findings {
	mappings := i.route.mappings()
	return i.carry(ctx, i.route.Destination, mappings, func(entry inventory.Entry) bool {
		target := mappings.Key(entry.Key)
		isClaim := entry.Key.Is(object.PersistentVolumeClaim) && find(a.claims, entry.Key) != nil
		return a.selected.Member(entry.Key) != nil && (i.made.Has(target) || isClaim || target.Is(object.Namespace))
	})
}

// moveBack undoes that within one cluster, where an app may have one record for both sides.
func (i inventories) moveBack(ctx context.Context) report.Findings {
	if !i.route.SameCluster() {
		return nil
	}
	back := rewrite.Renaming(map[string]string{})
	for from, to := range i.route.spec.NamespaceMappings {
		back.NamespaceMappings[to] = from
	}
	return i.carry(ctx, i.route.Source, back, func(entry inventory.Entry) bool {
		return back.Key(entry.Key) != entry.Key && (i.made.Has(entry.Key) || entry.Key.Is(object.Namespace))
	})
}

// renew follows a change of class, or its rollback, which makes claims anew under their names.
func (i inventories) renew(ctx context.Context, claims []object.Key) report.Findings {
	if len(claims) == 0 {
		return nil
	}
	return i.carry(ctx, i.route.Source, rewrite.Mappings{}, func(entry inventory.Entry) bool { return slices.Contains(claims, entry.Key) })
}

func (i inventories) carry(ctx context.Context, to *side.Cluster, mappings rewrite.Mappings,
	moved func(inventory.Entry) bool) report.Findings {
	apps, err := inventory.Find(ctx, i.route.Source.Client, i.namespaces)
	for _, app := range apps {
		move := inventory.Move{Entries: following(app.Entries, moved), Namespace: mappings.Key(object.NamespaceKey(app.Namespace)).Name}
		move.Rename = func(o *object.Object) (*object.Object, error) {
			renamed, _, err := rewrite.Renaming(mappings.NamespaceMappings).Apply(o, relation.Builtin())
			return renamed, err
		}
		failed := rekey(ctx, to, move.Entries, mappings)
		store := inventory.NewStore(to.Client, mappings.Key(object.NamespaceKey(app.Store.Namespace())).Name)
		if failed == nil && len(move.Entries) > 0 {
			move.Within = i.route.SameCluster() && store.Namespace() == app.Store.Namespace()
			failed = store.Receive(ctx, app, move, i.timeout)
		}
		err = errors.Join(err, failed)
	}
	if err == nil {
		return nil
	}
	return report.Findings{
		report.InventoryNotMoved.Newf("the records of `davit sync` could not follow the app to %s: %v", to.Name(), err).
			Remedyf("give --adopt to the first sync there, and another --name if that one is taken"),
	}
}

// following returns the entries that have moved. An app that has nothing but a
// Namespace in common with the migrated one stays where it is.
func following(entries map[object.Key]inventory.Entry, moved func(inventory.Entry) bool) map[object.Key]inventory.Entry {
	found, hasOwn := map[object.Key]inventory.Entry{}, false
	for key, entry := range entries {
		if moved(entry) {
			found[key], hasOwn = entry, hasOwn || !key.Is(object.Namespace)
		}
	}
	if !hasOwn && len(found) < len(entries) {
		return nil
	}
	return found
}

// rekey gives entries the keys and UIDs of their objects on one side, and drops those that have none.
func rekey(ctx context.Context, at *side.Cluster, entries map[object.Key]inventory.Entry, mappings rewrite.Mappings) error {
	if len(entries) == 0 {
		return nil
	}
	catalog, err := at.Discover(ctx) // The app may have brought kinds along.
	if err != nil {
		return err
	}
	var targets []object.Key
	for key := range entries {
		targets = append(targets, mappings.Key(key))
	}
	found := at.GetMetadataByKeys(ctx, catalog, targets)
	for key, entry := range entries {
		switch target := mappings.Key(key); {
		case found[target].Err != nil:
			return found[target].Err
		case found[target].Object == nil:
			delete(entries, key)
		default:
			entry.Key, entry.UID = target, found[target].Object.UID
			entries[key] = entry
		}
	}
	return nil
}

// syncedAtDestination returns what the moved apps own there now, which a later sync may have added to.
func syncedAtDestination(ctx context.Context, destination *side.Cluster, made sets.Set[object.Key]) (keys []object.Key, _ error) {
	arrived := sets.New[string]()
	for key := range made {
		arrived.Insert(key.Namespace)
	}
	arrived.Delete("")
	apps, err := inventory.Find(ctx, destination.Client, sets.List(arrived.Clone().Insert(inventory.DefaultNamespace)))
	for _, app := range apps {
		own := slices.DeleteFunc(slices.Collect(maps.Keys(app.Entries)), func(key object.Key) bool { return !arrived.Has(key.Namespace) })
		if made.HasAny(own...) {
			keys = append(keys, own...)
		}
	}
	return keys, err
}

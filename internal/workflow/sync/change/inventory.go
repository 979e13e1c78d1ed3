package change

import (
	"cmp"
	"context"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
)

// Inventory is one app's record, with the way to read, lock and write it.
type Inventory struct {
	// App is set by Read.
	*inventory.App
	Store *inventory.Store

	client    *cluster.Client
	report    *report.Report
	name      string
	lease     *lease.Hold
	platforms *platform.Table
	// others is read when first needed; most syncs never ask.
	others inventory.Claims
}

// NewInventory returns the inventory of an app, which has yet to be read.
func NewInventory(client *cluster.Client, namespace, app string, r *report.Report) *Inventory {
	return &Inventory{Store: inventory.NewStore(client, namespace), client: client, report: r, name: app}
}

// Read reads the record afresh.
func (i *Inventory) Read(ctx context.Context, catalog *object.Catalog) (err error) {
	if i.App, err = i.Store.Load(ctx, i.name); err == nil {
		i.Follow(i.platforms)
		i.resolve(ctx, catalog)
	}
	return err
}

// Follow gives entries, from now on, the keys that manifests get: that of a Project is its Namespace's.
func (i *Inventory) Follow(platforms *platform.Table) {
	i.platforms = platforms
	for key, entry := range i.Entries {
		if entry.Key = platforms.ConvertedKey(key); entry.Key != key {
			delete(i.Entries, key)
			i.Entries[entry.Key] = cmp.Or(i.Entries[entry.Key], entry)
		}
	}
}

// resolve finds out what became of the objects that a run was about to create, or to delete after their
// owners, when it ended. What cannot be read stays unresolved.
func (i *Inventory) resolve(ctx context.Context, catalog *object.Catalog) {
	var open []inventory.Entry
	keys := sets.New[object.Key]()
	for key, entry := range i.Entries {
		if entry.Pending {
			open, keys = append(open, entry), keys.Insert(key)
		} else if isStray(entry) {
			open, keys = append(open, entry), keys.Insert(key, entry.DependentOf)
		}
	}
	found := i.client.GetMetadataByKeys(ctx, catalog, keys.UnsortedList())
	for _, entry := range open {
		live, owner, isOurs := found[entry.Key].Object, found[entry.DependentOf], true
		if found[entry.Key].Err != nil || owner.Err != nil {
			continue
		}
		if !entry.Pending {
			isOurs, entry.DependentOf = isLeftBehind(entry, live, owner.Object), object.Key{}
		} else if live != nil && live.UID != entry.UID && isMadeBySync(live, i.Changed) {
			others, err := i.Others(ctx)
			if err != nil {
				continue
			}
			if len(others.On(entry.Key, live.UID)) == 0 {
				entry.UID = live.UID
			}
		}
		entry.Pending = false
		if i.Entries[entry.Key] = entry; entry.UID == "" || !isOurs {
			delete(i.Entries, entry.Key)
		}
	}
}

// Others returns the other apps' entries.
func (i *Inventory) Others(ctx context.Context) (inventory.Claims, error) {
	if i.others != nil {
		return i.others, nil
	}
	others, unreadable, err := i.Store.OtherClaims(ctx, i.name)
	for _, problem := range unreadable {
		i.report.Record(report.OtherAppUnreadable.Newf("another team's app was not considered: %v", problem))
	}
	// An app that has the object under any of its kinds has a claim to it.
	for key, claims := range maps.Clone(others) {
		for _, other := range i.platforms.Keys(key)[1:] {
			others[other] = append(others[other], claims...)
		}
	}
	i.others = others
	return others, err
}

// ForgetOthers makes Others read them again, as after a wait.
func (i *Inventory) ForgetOthers() { i.others = nil }

// Lock waits for the app's lease. The context ends if that is lost.
func (i *Inventory) Lock(ctx context.Context, timeout time.Duration) (_ context.Context, unlock func(), err error) {
	if i.lease, err = i.Store.Lock(ctx, i.name, timeout); err != nil {
		return nil, nil, err
	}
	ctx, cancel := i.lease.Guard(ctx)
	return ctx, func() { cancel(); i.lease.Release() }, nil
}

// Afterwards returns a context for tidying up, which outlives an interruption but not the loss of the lock.
func (i *Inventory) Afterwards(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(timeout, DefaultTimeout))
	ctx, unguard := i.lease.Guard(ctx)
	return ctx, func() { unguard(); cancel() }
}

// Holder is the name under which the app's runs stop workloads.
func (i *Inventory) Holder() string { return "sync/" + inventory.ID(i.name) }

// announce writes the record ahead of a change, so that a crash orphans nothing.
func (i *Inventory) announce(ctx context.Context, c *Change, namespace string) error {
	c.recordIntent(i.Entries)
	was := i.Summary
	i.State, i.Namespace = inventory.Unfinished, namespace
	err := i.Store.Save(ctx, i.App)
	if err != nil {
		i.Summary = was
	}
	return err
}

package sync

import (
	"cmp"
	"context"
	"maps"
	"slices"

	kstatus "github.com/fluxcd/cli-utils/pkg/kstatus/status"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/apply"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/change"
)

// App is an app's record, with the health of its objects in sum.
type App struct {
	inventory.Summary
	// Ready counts the objects that exist, are the app's, and have reached their spec.
	Ready int `json:"ready"`
}

// ObjectStatus is the live state of one of an app's objects.
type ObjectStatus struct {
	Key  object.Key     `json:"key"`
	Role inventory.Role `json:"role,omitempty"`
	// Health is a status of kstatus, or Replaced if another object has the name.
	Health  string `json:"health"`
	Message string `json:"message,omitempty"`
	Ready   bool   `json:"ready"`
}

// AppStatus is the result of Inspect.
type AppStatus struct {
	*report.Report
	App     App            `json:"app"`
	Objects []ObjectStatus `json:"objects"`
}

// AppList is the result of List.
type AppList struct {
	*report.Report
	Apps []App `json:"apps"`
}

// List returns the apps of one inventory namespace.
func List(ctx context.Context, client *cluster.Client, inventoryNamespace string) (*AppList, error) {
	list := &AppList{Report: report.New("app list", ""), Apps: []App{}}
	catalog, err := client.Discover(ctx)
	if err != nil {
		return list, err
	}
	summaries, unreadable, err := inventory.NewStore(client, inventoryNamespace).List(ctx)
	for _, summary := range summaries {
		record := change.NewInventory(client, inventoryNamespace, summary.Name, list.Report)
		if err := record.Read(ctx, catalog); err != nil {
			unreadable = append(unreadable, err)
		} else if record.Exists() {
			app, _ := healthOf(record.App, client.GetByKeys(ctx, catalog, slices.Collect(maps.Keys(record.Entries))))
			list.Apps = append(list.Apps, app)
		}
	}
	for _, problem := range unreadable {
		list.Record(report.AppUnreadable.Newf("%v", problem))
	}
	return list, err
}

// Inspect returns the live state and health of an app's objects.
func Inspect(ctx context.Context, client *cluster.Client, inventoryNamespace, name string) (*AppStatus, error) {
	status := &AppStatus{Report: report.New("app status", name), Objects: []ObjectStatus{}}
	record := change.NewInventory(client, inventoryNamespace, name, status.Report)
	catalog, err := findApp(ctx, client, record, name)
	if err != nil {
		return status, err
	}
	status.App, status.Objects = healthOf(record.App, client.GetByKeys(ctx, catalog, slices.Collect(maps.Keys(record.Entries))))
	for _, o := range status.Objects {
		status.Add(report.Item{Key: o.Key, Action: report.Include, Reason: o.Health + ": " + o.Message})
	}
	return status, nil
}

// findApp reads the record of an app that must exist, and returns the cluster's kinds.
func findApp(ctx context.Context, client *cluster.Client, record *change.Inventory, name string) (*object.Catalog, error) {
	if err := checkNames(name, record.Store.Namespace()); err != nil {
		return nil, err
	}
	catalog, err := client.Discover(ctx)
	if err == nil {
		err = record.Read(ctx, catalog)
	}
	if err != nil || record.Exists() {
		return catalog, err
	}
	summaries, _, _ := record.Store.List(ctx) // They are only for the hint.
	var names []string
	for _, summary := range summaries {
		names = append(names, summary.Name)
	}
	hint := cmp.Or(report.DidYouMean(name, names), "; see 'davit app list', and check --inventory-namespace")
	return nil, report.Refusef("there is no app %q in inventory namespace %s%s", name, record.Store.Namespace(), hint)
}

func healthOf(record *inventory.App, live map[object.Key]cluster.Found) (App, []ObjectStatus) {
	app := App{Summary: record.Summary}
	objects := make([]ObjectStatus, 0, len(live))
	for _, entry := range record.Sorted() {
		status := ObjectStatus{Key: entry.Key, Role: entry.Role}
		switch found := live[entry.Key]; {
		case entry.Role == inventory.Hook && found == (cluster.Found{}):
			continue // A Job may well delete itself.
		case found.Err != nil:
			status.Health, status.Message = "Unknown", found.Err.Error()
		case found.Object != nil && found.Object.UID != entry.UID:
			status.Health, status.Message = "Replaced", "it was made anew; sync with --adopt to take it over"
		default:
			health := apply.ProgressOf(found.Object)
			status.Health, status.Message, status.Ready = string(health.Status), health.Message, health.Ready()
			// A rollout can fail after a sync that did not wait for it.
			if health.Status == kstatus.FailedStatus && entry.Role == inventory.Declared && app.State == inventory.Synced {
				app.State = inventory.Failed
			}
		}
		if status.Ready {
			app.Ready++
		}
		objects = append(objects, status)
	}
	app.Objects = len(objects)
	return app, objects
}

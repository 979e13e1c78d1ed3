package databases

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/restore/claims"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/target"
)

// View is what the decisions see of the target.
type View struct {
	Get target.Lookup
	// List returns the objects of a kind that have some labels, in one namespace or in all.
	List   func(kind schema.GroupKind, namespace, selector string) ([]*object.Object, error)
	Served *object.Catalog
}

// ViewOf returns one that asks the server.
func ViewOf(ctx context.Context, t target.Cluster) View {
	list := func(kind schema.GroupKind, namespace, selector string) ([]*object.Object, error) {
		resource, _ := t.Served.Lookup(kind)
		return t.Client.ListAll(ctx, resource, cluster.ListOptions{Namespace: namespace, LabelSelector: selector, MetadataOnly: true})
	}
	return View{Get: t.Lookup(ctx), List: list, Served: t.Served}
}

// hasOperator goes by the definition alone for a user who may not look for the operator.
func (db database) hasOperator(d *draft.Draft, view View) bool {
	selector, _ := labels.Parse(db.Operator) // A test parses the table's.
	if slices.ContainsFunc(d.Restored(object.Deployment), func(it *draft.Item) bool { return selector.Matches(labels.Set(it.Object.Labels)) }) {
		return true
	}
	if _, served := view.Served.Lookup(db.kind()); !served {
		return false
	}
	found, err := view.List(object.Deployment, "", db.Operator)
	return err != nil || len(found) > 0
}

// CheckWrites refuses to put a backup's data beside instances that have moved on, which would
// then diverge from it. written are the claims that get data, whether or not their database is restored.
func CheckWrites(written claims.List, view View) error {
	var problems []error
	for _, r := range table() {
		checked := map[object.Key]bool{}
		for _, claim := range written {
			if key, ok := r.databaseOf(claim.Object); ok && !checked[key] {
				checked[key], problems = true, append(problems, r.checkAlone(key, written, view))
			}
		}
	}
	return report.Refuse(errors.Join(problems...))
}

func (r row) checkAlone(db object.Key, written claims.List, view View) error {
	refuse := func(obstacle, removal string) error {
		return report.Errorf("the data of %s cannot be restored in place, since %s; restore it into another namespace with %s, "+
			"or back it up as it is now, delete %s and restore again, or keep its data with %s",
			db.Short(), obstacle, report.Setting("namespaceMappings"), removal, report.Setting("restoreVolumes=false"))
	}
	if view.Get(db) != nil {
		return refuse("it exists and its replicas would not follow", "it")
	}
	live, err := view.List(object.PersistentVolumeClaim, db.Namespace, r.NameLabel+"="+db.Name)
	if err != nil {
		return report.Errorf("look for other claims of %s: %w", db.Short(), err)
	}
	for _, claim := range live {
		_, ofInstance := r.databaseOf(claim)
		if ofInstance && !claim.Terminating && !slices.ContainsFunc(written, func(other *claims.Claim) bool { return r.sameInstance(other.Object, claim) }) {
			return refuse("its operator would also take over "+claim.Key.Short(), "that claim")
		}
	}
	return nil
}

func (r row) sameInstance(a, b *object.Object) bool {
	return a.Key.Namespace == b.Key.Namespace && a.Labels[r.InstanceLabel] == b.Labels[r.InstanceLabel]
}

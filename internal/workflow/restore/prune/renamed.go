package prune

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/objects/selection"
)

// renamed shows a cluster with its mapped namespaces under their old names,
// which are those that the backup's selection speaks of.
type renamed struct {
	selection.Source
	toNew, toOld map[string]string
	relations    *relation.Table
}

func underOldNames(source selection.Source, mapping map[string]string, relations *relation.Table) (selection.Source, error) {
	if len(mapping) == 0 {
		return source, nil
	}
	toOld := map[string]string{}
	for from, to := range mapping {
		if _, taken := toOld[to]; taken {
			return nil, report.Refusef("%s cannot tell what belongs in namespace %s, since several are mapped to it; leave out %s",
				report.Setting("prune"), to, report.Setting("prune"))
		}
		toOld[to] = from
	}
	return renamed{source, mapping, toOld, relations}, nil
}

func (v renamed) List(ctx context.Context, r object.Resource, q selection.Query, visit func(*object.Object) error) error {
	if to, ok := v.toNew[q.Namespace]; ok {
		q.Namespace = to
	}
	return v.Source.List(ctx, r, q, func(o *object.Object) error {
		old, err := v.old(o)
		if old == nil {
			return err
		}
		return visit(old)
	})
}

func (v renamed) Get(ctx context.Context, r object.Resource, namespace, name string) (*object.Object, error) {
	key := rewrite.Renaming(v.toNew).Key(r.Key(namespace, name))
	o, err := v.Source.Get(ctx, r, key.Namespace, key.Name)
	if err == nil {
		o, err = v.old(o)
	}
	if err == nil && (o == nil || o.Key != r.Key(namespace, name)) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: r.Group, Resource: r.Plural}, name)
	}
	return o, err
}

// old returns nil for an object of an original namespace, which is not the restore's to prune.
func (v renamed) old(o *object.Object) (*object.Object, error) {
	namespace := o.Key.Namespace
	if o.Key.Is(object.Namespace) {
		namespace = o.Key.Name
	}
	if _, isTarget := v.toOld[namespace]; !isTarget && v.toNew[namespace] != "" {
		return nil, nil
	}
	return v.relations.MapNamespaces(o, v.toOld)
}

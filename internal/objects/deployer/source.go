package deployer

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// A Source returns the objects of a kind that have this namespace and name, where "" stands for any.
type Source func(ctx context.Context, kind schema.GroupKind, namespace, name string) ([]*object.Object, error)

// InCluster reads a cluster. With both a namespace and a name it needs only the right to get.
func InCluster(client *cluster.Client, catalog *object.Catalog) Source {
	return func(ctx context.Context, kind schema.GroupKind, namespace, name string) ([]*object.Object, error) {
		r, served := catalog.Lookup(kind)
		switch {
		case !served:
			return nil, nil
		case namespace != "" && name != "":
			o, err := client.Get(ctx, r, namespace, name)
			return []*object.Object{o}, err
		}
		options := cluster.ListOptions{Namespace: namespace}
		if name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", name).String()
		}
		return client.ListAll(ctx, r, options)
	}
}

// AnyServed reports whether a cluster has deployers of its own.
func AnyServed(catalog *object.Catalog) bool {
	for _, t := range tools {
		if _, served := catalog.Lookup(t.kind); served {
			return true
		}
	}
	return false
}

type query struct {
	kind            schema.GroupKind
	namespace, name string
}

type answer struct {
	objects   []*object.Object
	forbidden bool
}

func (f *Finder) ask(ctx context.Context, q query) (answer, error) {
	for _, name := range []string{q.namespace, q.name} {
		if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return answer{}, nil // A mark is anyone's text, and no object has such a name.
		}
	}
	if known, ok := f.read[q]; ok {
		return known, nil
	}
	objects, err := f.Source(ctx, q.kind, q.namespace, q.name)
	a := answer{forbidden: apierrors.IsForbidden(err)}
	if err == nil {
		a.objects = objects
	} else if !a.forbidden && !apierrors.IsNotFound(err) {
		return a, err
	}
	if f.read == nil {
		f.read = map[query]answer{}
	}
	f.read[q] = a
	return a, nil
}

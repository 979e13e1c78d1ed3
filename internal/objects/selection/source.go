package selection

import (
	"context"

	"golang.org/x/sync/semaphore"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// Source is a cluster or a backup. Its methods are called from several goroutines.
type Source interface {
	// Catalog returns the kinds that the source may hold.
	Catalog() *object.Catalog
	// List calls visit with each object of a kind, one at a time, and stops at its first error.
	List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error
	// Get returns one object, or an error for which apierrors.IsNotFound is true.
	Get(ctx context.Context, r object.Resource, namespace, name string) (*object.Object, error)
}

// Query narrows a list.
type Query struct {
	// Namespace is empty for all.
	Namespace string
	// Labels is a label selector. It only saves work, and may be ignored.
	Labels string
}

// FromCluster returns a cluster as a Source, with its kinds discovered afresh.
func FromCluster(ctx context.Context, client *cluster.Client) (Source, error) {
	catalog, err := client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	return InCluster(client, catalog), nil
}

// InCluster is FromCluster for a caller that has just run discovery.
func InCluster(client *cluster.Client, catalog *object.Catalog) Source {
	return clusterSource{client, catalog, semaphore.NewWeighted(int64(client.Concurrency()))}
}

type clusterSource struct {
	client  *cluster.Client
	catalog *object.Catalog
	// lists counts those that are still being read, which the client does not.
	lists *semaphore.Weighted
}

func (c clusterSource) Catalog() *object.Catalog { return c.catalog }

func (c clusterSource) Get(ctx context.Context, r object.Resource, namespace, name string) (*object.Object, error) {
	return c.client.Get(ctx, r, namespace, name)
}

func (c clusterSource) List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	if err := c.lists.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.lists.Release(1)
	err := c.client.List(ctx, r, cluster.ListOptions{Namespace: q.Namespace, LabelSelector: q.Labels}, visit)
	if apierrors.IsNotFound(err) && c.client.WasRemoved(ctx, r) {
		return nil
	}
	return err
}

func (c clusterSource) mayCreate(ctx context.Context, r object.Resource, namespace string) (bool, error) {
	return c.client.Allowed(ctx, authorizationv1.ResourceAttributes{Verb: "create", Group: r.Group, Resource: r.Plural, Namespace: namespace})
}

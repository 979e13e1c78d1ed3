// Package side has the two clusters of a migration.
package side

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/usage"
)

// A Cluster is the source or the destination.
type Cluster struct {
	*cluster.Client
	Identity cluster.Identity
	Catalog  *object.Catalog
	// Err is why the cluster cannot be reached. Only a rollback goes on without its destination.
	Err error
}

// A Pair is both sides, which may be one cluster.
type Pair struct{ Source, Destination *Cluster }

// Connect reaches both sides at once.
func Connect(ctx context.Context, source, destination *cluster.Client) Pair {
	p := Pair{&Cluster{Client: source}, &Cluster{Client: destination}}
	var reaching sync.WaitGroup
	for _, c := range []*Cluster{p.Source, p.Destination} {
		reaching.Go(func() {
			if c.Identity, c.Err = c.Identify(ctx); c.Err == nil {
				c.Catalog, c.Err = c.Discover(ctx)
			}
		})
	}
	reaching.Wait()
	return p
}

// SameCluster reports whether the app moves within one cluster.
func (p Pair) SameCluster() bool { return p.Source.Identity.Same(p.Destination.Identity) }

// Wrap says on which side err happened. It returns nil for nil.
func (c *Cluster) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("in %s: %w", c.Name(), err)
}

// Pods returns a namespace's pods, without movers.
func (c *Cluster) Pods(ctx context.Context, namespace string) (usage.Consumers, error) {
	pods, err := usage.ReadPods(ctx, c.Client, namespace)
	if err != nil {
		return nil, fmt.Errorf("list the pods of namespace %s in %s: %w", namespace, c.Name(), err)
	}
	return usage.OfPods(pods), nil
}

// Remove deletes an object and waits until it is gone.
func (c *Cluster) Remove(ctx context.Context, r object.Resource, o *object.Object) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 3*time.Minute, errors.New("it is still there; look at its finalizers and its node"))
	defer cancel()
	err := c.Delete(ctx, r, o.Key.Namespace, o.Key.Name, cluster.DeleteOptions{UID: o.UID})
	if err == nil {
		err = c.WaitGone(ctx, r, o.Key.Namespace, o.Key.Name, o.UID)
	}
	if err != nil {
		return fmt.Errorf("delete %s in %s: %w", o.Key.Short(), c.Name(), err)
	}
	return nil
}

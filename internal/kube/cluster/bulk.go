package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"davit.dev/davit/internal/model/object"
)

const (
	// fewObjects is how many objects are cheaper to get one by one than to list.
	fewObjects = 8
	// fewNamespaces is how many namespaces are cheaper to list one by one than all at once.
	fewNamespaces = 4
)

// Found is what GetMany learned of one key. With neither field set, the object does not exist.
type Found struct {
	Object *object.Object
	Err    error
}

// GetMany reads the objects of one kind that have these keys, in as few
// requests as the user's rights allow.
func (c *Client) GetMany(ctx context.Context, r object.Resource, keys []object.Key) map[object.Key]Found {
	return c.getMany(ctx, r, keys, ListOptions{})
}

// GetManyMetadata is GetMany for callers that need no more than metadata.
func (c *Client) GetManyMetadata(ctx context.Context, r object.Resource, keys []object.Key) map[object.Key]Found {
	return c.getMany(ctx, r, keys, ListOptions{MetadataOnly: true})
}

// GetByKeys is GetMany for keys of any kinds. An object of a kind that the
// catalog lacks does not exist, unless the discovery of its group failed.
func (c *Client) GetByKeys(ctx context.Context, catalog *object.Catalog, keys []object.Key) map[object.Key]Found {
	return c.getByKeys(ctx, catalog, keys, ListOptions{})
}

// GetMetadataByKeys is GetByKeys for callers that need no more than metadata.
func (c *Client) GetMetadataByKeys(ctx context.Context, catalog *object.Catalog, keys []object.Key) map[object.Key]Found {
	return c.getByKeys(ctx, catalog, keys, ListOptions{MetadataOnly: true})
}

func (c *Client) getByKeys(ctx context.Context, catalog *object.Catalog, keys []object.Key, options ListOptions) map[object.Key]Found {
	return getGroups(c, keys, object.Key.GroupKind, func(kind schema.GroupKind, keys []object.Key) map[object.Key]Found {
		if r, served := catalog.Lookup(kind); served {
			return c.getMany(ctx, r, keys, options)
		}
		return allAs(keys, Found{Err: catalog.GroupError(kind.Group)})
	})
}

func (c *Client) getMany(ctx context.Context, r object.Resource, keys []object.Key, options ListOptions) map[object.Key]Found {
	namespaces := sets.New[string]()
	for _, key := range keys {
		namespaces.Insert(key.Namespace)
	}
	if len(namespaces) > fewNamespaces && len(keys) > fewObjects {
		if found, err := c.listKeys(ctx, r, options, keys); err == nil {
			return found
		}
	}
	namespaceOf := func(key object.Key) string { return key.Namespace }
	return getGroups(c, keys, namespaceOf, func(namespace string, keys []object.Key) map[object.Key]Found {
		options := options
		options.Namespace = namespace
		return c.getInNamespace(ctx, r, options, keys)
	})
}

// getGroups splits keys into groups, reads these side by side, and joins the answers.
func getGroups[G comparable](
	c *Client, keys []object.Key, groupOf func(object.Key) G, get func(G, []object.Key) map[object.Key]Found,
) map[object.Key]Found {
	groups := map[G][]object.Key{}
	for _, key := range keys {
		groups[groupOf(key)] = append(groups[groupOf(key)], key)
	}
	all := make(map[object.Key]Found, len(keys))
	var mu sync.Mutex
	ForEach(c, slices.Collect(maps.Keys(groups)), func(group G) {
		found := get(group, groups[group])
		mu.Lock()
		defer mu.Unlock()
		maps.Copy(all, found)
	})
	return all
}

func allAs(keys []object.Key, answer Found) map[object.Key]Found {
	found := make(map[object.Key]Found, len(keys))
	for _, key := range keys {
		found[key] = answer
	}
	return found
}

func (c *Client) getInNamespace(ctx context.Context, r object.Resource, options ListOptions, keys []object.Key) map[object.Key]Found {
	if len(keys) > fewObjects {
		if found, err := c.listKeys(ctx, r, options, keys); err == nil {
			return found
		}
	}
	found := make(map[object.Key]Found, len(keys))
	var mu sync.Mutex
	ForEach(c, keys, func(key object.Key) {
		o, err := c.Get(ctx, r, key.Namespace, key.Name)
		if apierrors.IsNotFound(err) {
			err = nil
		}
		mu.Lock()
		defer mu.Unlock()
		found[key] = Found{o, err}
	})
	return found
}

func (c *Client) listKeys(ctx context.Context, r object.Resource, options ListOptions, keys []object.Key) (map[object.Key]Found, error) {
	found := allAs(keys, Found{})
	return found, c.List(ctx, r, options, func(o *object.Object) error {
		if _, wanted := found[o.Key]; wanted {
			found[o.Key] = Found{Object: o}
		}
		return nil
	})
}

// ForEach calls do for all items, as many at once as the client sends requests.
func ForEach[T any](c *Client, items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(c.Concurrency())
	for _, item := range items {
		group.Go(func() error {
			do(item)
			return nil
		})
	}
	_ = group.Wait() // do cannot fail.
}

package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"

	"davit.dev/davit/internal/model/object"
)

const (
	discoveryTimeout = time.Minute
	// newKindTimeout is how long discovery may lag behind a new CRD.
	newKindTimeout = 10 * time.Second
)

// Discover asks the server which kinds it serves; nothing is cached. A kind
// whose CRD was made a moment ago is waited for. A group that does not answer
// is no error: the catalog names it as unavailable.
func (c *Client) Discover(ctx context.Context) (*object.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	var definitions []*object.Object
	var listing sync.WaitGroup
	listing.Go(func() {
		// Users who may not list CRDs make do with discovery alone.
		definitions, _ = c.ListAll(ctx, CustomResourceDefinitions, ListOptions{MetadataOnly: true})
	})
	defer listing.Wait()

	var catalog *object.Catalog
	deadline := time.Now().Add(newKindTimeout)
	err := Poll(ctx, func() (caughtUp bool, err error) {
		if catalog, err = c.discover(ctx); err != nil {
			return false, err
		}
		listing.Wait()
		return time.Now().After(deadline) || !c.lagsBehind(ctx, catalog, definitions), nil
	})
	if err != nil {
		return nil, c.unreachable(err)
	}
	return catalog, nil
}

func (c *Client) unreachable(err error) error {
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("cluster %s does not accept your credentials: %w; log in again, or choose another --context", c.name, err)
	}
	return fmt.Errorf("cannot reach cluster %s: %w; check --context and that kubectl reaches it", c.name, err)
}

// lagsBehind reports whether a CRD defines a kind that catalog should have and lacks.
func (c *Client) lagsBehind(ctx context.Context, catalog *object.Catalog, definitions []*object.Object) bool {
	known := map[string]bool{}
	for _, r := range catalog.Resources() {
		known[r.Name()] = true
	}
	return slices.ContainsFunc(definitions, func(d *object.Object) bool {
		if known[d.Key.Name] || d.Terminating {
			return false
		}
		crd, err := c.Get(ctx, CustomResourceDefinitions, "", d.Key.Name)
		return err == nil && object.DefinedBy(crd).Version != "" &&
			crd.Get(`status.conditions.#(type=="NamesAccepted").status`).Str != string(metav1.ConditionFalse)
	})
}

func (c *Client) discover(ctx context.Context) (*object.Catalog, error) {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, err
	}
	groups, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	partial := &discovery.ErrGroupDiscoveryFailed{}
	if err != nil && !errors.As(err, &partial) {
		return nil, err
	}
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	var resources []object.Resource
	for _, group := range groups {
		resources = append(resources, groupResources(group, served)...)
	}
	if len(resources) == 0 {
		return nil, errors.New("the server lists no API resources")
	}
	catalog := object.NewCatalog(resources)
	catalog.Unavailable = partial.Groups
	return catalog, nil
}

// groupResources gives each kind of a group at the best version that serves it.
func groupResources(group *metav1.APIGroup, served map[string][]metav1.APIResource) []object.Resource {
	var resources []object.Resource
	for _, v := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
		list := served[schema.GroupVersion{Group: group.Name, Version: v.Version}.String()]
		for _, api := range list {
			if strings.Contains(api.Name, "/") || isActionOn(api, list) {
				continue
			}
			i := slices.IndexFunc(resources, func(r object.Resource) bool { return r.Kind == api.Kind })
			if i < 0 {
				resources = append(resources, object.Resource{
					Group: group.Name, Version: v.Version, Versions: []string{v.Version},
					Kind: api.Kind, Plural: api.Name, Singular: api.SingularName, ShortNames: api.ShortNames,
					Namespaced: api.Namespaced, Verbs: api.Verbs, Subresources: subresources(api.Name, list),
				})
			} else if !resources[i].Serves(v.Version) {
				resources[i].Versions = append(resources[i].Versions, v.Version)
			}
		}
	}
	return resources
}

// isActionOn reports whether api only borrows the kind of a resource that holds
// objects, as OpenShift's processedtemplates does that of templates.
func isActionOn(api metav1.APIResource, list []metav1.APIResource) bool {
	return !slices.Contains(api.Verbs, "list") && slices.ContainsFunc(list, func(other metav1.APIResource) bool {
		return other.Kind == api.Kind && slices.Contains(other.Verbs, "list")
	})
}

// WasRemoved reports whether a kind has gone since discovery, and its objects with it.
func (c *Client) WasRemoved(ctx context.Context, r object.Resource) bool {
	catalog, err := c.Discover(ctx)
	if err != nil {
		return false
	}
	_, served := catalog.Lookup(r.GroupKind())
	return !served && catalog.GroupError(r.Group) == nil
}

func subresources(plural string, list []metav1.APIResource) []string {
	var names []string
	for _, api := range list {
		if name, ok := strings.CutPrefix(api.Name, plural+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

// Identity tells one cluster from another.
type Identity struct {
	// UID is that of the kube-system namespace, or empty if the user may not read it.
	UID     types.UID `json:"uid,omitempty"`
	Server  string    `json:"server"`
	Version string    `json:"version"`
}

// Same reports whether both name one cluster.
func (i Identity) Same(other Identity) bool {
	if i.UID != "" && other.UID != "" {
		return i.UID == other.UID
	}
	return i.Server == other.Server
}

// Identify returns the cluster's identity.
func (c *Client) Identify(ctx context.Context) (Identity, error) {
	raw, err := c.do(ctx, request{method: http.MethodGet, path: "/version"})
	if err != nil {
		return Identity{}, c.unreachable(err)
	}
	var info version.Info
	if err := json.Unmarshal(raw, &info); err != nil {
		return Identity{}, c.unreachable(err)
	}
	identity := Identity{Server: c.Host(), Version: info.GitVersion}
	if system, err := c.Get(ctx, Namespaces.Resource, "", metav1.NamespaceSystem); err == nil {
		identity.UID = system.UID
	}
	return identity, nil
}

package object

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource describes one kind as a cluster serves it.
type Resource struct {
	Group string `json:"group,omitempty"`
	// Version is the one that requests use: the preferred one, unless At chose another.
	Version string `json:"version"`
	// Versions are all that are served, the preferred one first.
	Versions     []string `json:"versions,omitempty"`
	Kind         string   `json:"kind"`
	Plural       string   `json:"plural"`
	Singular     string   `json:"singular,omitempty"`
	ShortNames   []string `json:"shortNames,omitempty"`
	Namespaced   bool     `json:"namespaced,omitempty"`
	Verbs        []string `json:"verbs,omitempty"`
	Subresources []string `json:"subresources,omitempty"`
}

// GroupKind returns the resource's kind.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// APIVersion returns group/version.
func (r Resource) APIVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// Name returns plural.group, which is also the name of a custom kind's CRD.
func (r Resource) Name() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}.String()
}

// Can reports whether the kind supports a verb; it says nothing of rights.
func (r Resource) Can(verb string) bool { return slices.Contains(r.Verbs, verb) }

// Has reports whether the kind has a subresource, such as "status".
func (r Resource) Has(subresource string) bool { return slices.Contains(r.Subresources, subresource) }

// Serves reports whether the kind is served at this version.
func (r Resource) Serves(version string) bool {
	return version == r.Version || slices.Contains(r.Versions, version)
}

// At returns the resource addressed at another version.
func (r Resource) At(version string) Resource {
	r.Version = version
	return r
}

// Key returns the key of one of the kind's objects.
func (r Resource) Key(namespace, name string) Key {
	return NewKey(r.GroupKind(), r.Namespaced, name, namespace)
}

// DefinedBy returns the resource that a CustomResourceDefinition defines.
func DefinedBy(crd *Object) Resource {
	spec := crd.Get("spec")
	names := spec.Get("names")
	r := Resource{
		Group:      strings.Clone(spec.Get("group").Str),
		Kind:       strings.Clone(names.Get("kind").Str),
		Plural:     strings.Clone(names.Get("plural").Str),
		Namespaced: spec.Get("scope").Str != "Cluster",
		Verbs:      []string{"create", "delete", "get", "list", "patch", "update", "watch"},
	}
	r.Singular = cmp.Or(strings.Clone(names.Get("singular").Str), strings.ToLower(r.Kind))
	for _, short := range names.Get("shortNames").Array() {
		r.ShortNames = append(r.ShortNames, strings.Clone(short.Str))
	}
	for _, version := range spec.Get("versions").Array() {
		if !version.Get("served").Bool() {
			continue
		}
		r.Versions = append(r.Versions, strings.Clone(version.Get("name").Str))
		version.Get("subresources").ForEach(func(name, _ gjson.Result) bool {
			if !r.Has(name.Str) {
				r.Subresources = append(r.Subresources, strings.Clone(name.Str))
			}
			return true
		})
	}
	r.Version = cmp.Or(r.Versions...)
	return r
}

// Catalog is the set of kinds that a cluster serves, or served at backup time.
type Catalog struct {
	// Unavailable gives the cause for each API group and version whose kinds
	// could not be discovered, such as an aggregated API that is down.
	Unavailable map[schema.GroupVersion]error

	resources []Resource
	byKind    map[schema.GroupKind]int
}

// NewCatalog indexes resources. Of two with one kind, the later one counts.
func NewCatalog(resources []Resource) *Catalog {
	unique := make(map[schema.GroupKind]Resource, len(resources))
	for _, r := range resources {
		unique[r.GroupKind()] = r
	}
	c := &Catalog{byKind: make(map[schema.GroupKind]int, len(unique))}
	c.resources = slices.SortedFunc(maps.Values(unique), func(a, b Resource) int {
		return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Kind, b.Kind))
	})
	for i, r := range c.resources {
		c.byKind[r.GroupKind()] = i
	}
	return c
}

// WithDefinitions returns the catalog as it will be once the
// CustomResourceDefinitions among objects have been applied.
func (c *Catalog) WithDefinitions(objects []*Object) *Catalog {
	resources := slices.Clone(c.resources)
	for _, o := range objects {
		if o.Key.Is(CustomResourceDefinition) {
			resources = append(resources, DefinedBy(o))
		}
	}
	extended := NewCatalog(resources)
	extended.Unavailable = c.Unavailable
	return extended
}

// Resources returns every kind, sorted by group and kind. Do not change it.
func (c *Catalog) Resources() []Resource { return c.resources }

// Lookup returns the resource of a kind.
func (c *Catalog) Lookup(kind schema.GroupKind) (Resource, bool) {
	i, ok := c.byKind[kind]
	if !ok {
		return Resource{}, false
	}
	return c.resources[i], true
}

// GroupError returns why some of a group's kinds may be missing, or nil.
func (c *Catalog) GroupError(group string) error {
	for groupVersion, err := range c.Unavailable {
		if groupVersion.Group == group {
			return err
		}
	}
	return nil
}

// Resolve returns every resource that a user may mean by name: a plural,
// singular, Kind or short name in any letter case, optionally followed by
// ".group" or ".version.group". The core group's comes first.
func (c *Catalog) Resolve(name string) []Resource {
	word, qualifier, qualified := strings.Cut(strings.ToLower(name), ".")
	var found []Resource
	for _, r := range c.resources {
		named := word == r.Plural || word == r.Singular || word == strings.ToLower(r.Kind) ||
			slices.Contains(r.ShortNames, word)
		version, group, _ := strings.Cut(qualifier, ".")
		if named && (!qualified || qualifier == r.Group || group == r.Group && r.Serves(version)) {
			found = append(found, r)
		}
	}
	return found
}

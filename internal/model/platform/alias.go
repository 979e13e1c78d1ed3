package platform

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
)

// OriginalKind returns the kind whose objects an alias serves a second time, or else the kind itself.
func (t *Table) OriginalKind(kind schema.GroupKind) schema.GroupKind {
	if r := t.orBuiltin().aliases[kind]; r != nil {
		return r.original
	}
	return kind
}

// OriginalKey is OriginalKind for a key.
func (t *Table) OriginalKey(key object.Key) object.Key {
	return asKind(key, t.OriginalKind(key.GroupKind()))
}

// Keys returns every key that the object with this one is known to have, its own first.
func (t *Table) Keys(key object.Key) []object.Key {
	keys, original := []object.Key{key}, t.OriginalKey(key)
	if original != key {
		keys = append(keys, original)
	}
	for alias, r := range t.orBuiltin().aliases {
		if original.Is(r.original) && !key.Is(alias) {
			keys = append(keys, asKind(key, alias))
		}
	}
	return keys
}

// ConvertedKey is the key that Convert gives an object.
func (t *Table) ConvertedKey(key object.Key) object.Key {
	if r := t.orBuiltin().aliases[key.GroupKind()]; r != nil && r.SameFields {
		return asKind(key, r.original)
	}
	return key
}

// Convert writes an alias as its original, if the two have the same fields. It returns any other object as it is.
// The version stays the same, unless the catalog has the original at others only.
func (t *Table) Convert(o *object.Object, catalog *object.Catalog) (*object.Object, error) {
	key := t.ConvertedKey(o.Key)
	if key == o.Key {
		return o, nil
	}
	version := o.Version()
	if r, served := catalog.Lookup(key.GroupKind()); served && !r.Serves(version) {
		version = r.Version
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		u.SetGroupVersionKind(key.GroupKind().WithVersion(version))
		return nil
	})
}

func asKind(key object.Key, kind schema.GroupKind) object.Key {
	key.Group, key.Kind = kind.Group, kind.Kind
	return key
}

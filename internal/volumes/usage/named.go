package usage

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
)

// Named is the claims that an object names. Unlike a Consumer, the object needs no pod
// spec: an operator's resource may name a claim in any field that a relation points at.
type Named []relation.Reference

// NamedBy returns the claims that o mounts, or that its pods would. A pod's ephemeral ones have no name in it.
func NamedBy(o *object.Object, relations *relation.Table) Named {
	return relations.Uses(o, object.PersistentVolumeClaim)
}

// Has reports whether a claim is one of them.
func (n Named) Has(claim object.Key) bool {
	return slices.ContainsFunc(n, func(r relation.Reference) bool { return r.Matches(claim) })
}

// Dependents returns, for each of the claims, the objects that name it, and the pod whose ephemeral volume it is.
func Dependents(claims []object.Key, objects []*object.Object, relations *relation.Table) map[object.Key][]object.Key {
	if len(claims) == 0 {
		return nil
	}
	dependents, index := map[object.Key][]object.Key{}, relation.NewIndex(claims)
	for _, o := range objects {
		if o.Key.Is(object.PersistentVolume) || o.Key.Is(object.PersistentVolumeClaim) { // These are storage, and start nothing on it.
			continue
		}
		for _, reference := range append(NamedBy(o, relations), relation.EphemeralClaims(o)...) {
			for _, claim := range index.Resolve(reference) {
				dependents[claim] = append(dependents[claim], o.Key)
			}
		}
	}
	return dependents
}

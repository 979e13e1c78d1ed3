package backup

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/rewrite"
)

// distinctKeys returns the keys of both sides in order, with one for an object that has several.
func distinctKeys(ctx context.Context, before, after side) ([]object.Key, error) {
	keys := slices.Concat(before.keys, after.keys)
	slices.SortFunc(keys, object.Key.Compare)
	keys = slices.Compact(keys)
	var namesakes []*object.Object
	suspects := suspectsAmong(keys)
	for _, s := range []side{before, after} {
		found, err := s.read(ctx, suspects, map[object.Key]error{}) // The comparison names what is damaged.
		if err != nil {
			return nil, err
		}
		namesakes = slices.AppendSeq(namesakes, maps.Values(found))
	}
	second := map[object.Key]bool{}
	for alias, original := range rewrite.Aliases(namesakes, nil) {
		if before.has(alias) && !before.has(original) {
			second[original] = true // The backup can be compared only under the kind that it has.
		} else {
			second[alias] = true
		}
	}
	return slices.DeleteFunc(keys, func(key object.Key) bool { return second[key] }), nil
}

// suspectsAmong returns the keys that share their name with one of a kind that is not Kubernetes' own.
func suspectsAmong(keys []object.Key) []object.Key {
	nameOf := func(key object.Key) types.NamespacedName {
		return types.NamespacedName{Namespace: key.Namespace, Name: key.Name}
	}
	count, custom := map[types.NamespacedName]int{}, map[types.NamespacedName]bool{}
	for _, key := range keys {
		count[nameOf(key)]++
		custom[nameOf(key)] = custom[nameOf(key)] || !cluster.IsBuiltInGroup(key.Group)
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key object.Key) bool { return count[nameOf(key)] == 1 || !custom[nameOf(key)] })
}

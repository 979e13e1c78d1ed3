package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// Aliases finds the objects that are others under a second kind, since they have their UIDs, and returns each one's original.
// That is of a kind which served has, if it is given; then of one of Kubernetes' own; then of one that a definition among the objects stores.
func Aliases(objects []*object.Object, served *object.Catalog) map[object.Key]object.Key {
	byUID, defined := map[types.UID][]object.Key{}, map[string]bool{}
	for _, o := range objects {
		if o.UID != "" {
			byUID[o.UID] = append(byUID[o.UID], o.Key)
		}
		if _, group, _ := strings.Cut(o.Key.Name, "."); o.Key.Is(object.CustomResourceDefinition) {
			defined[group] = true
		}
	}
	rank := func(key object.Key) int {
		isServed := served == nil
		if !isServed {
			_, isServed = served.Lookup(key.GroupKind())
		}
		return slices.Index([]bool{isServed && cluster.IsBuiltInGroup(key.Group), isServed && defined[key.Group], isServed, true}, true)
	}
	aliases := map[object.Key]object.Key{}
	for _, keys := range byUID {
		if len(keys) == 1 {
			continue
		}
		// A view of a part, as an image stream's tag is, has the longer name.
		original := slices.MinFunc(keys, func(a, b object.Key) int { return cmp.Or(rank(a)-rank(b), len(a.Name)-len(b.Name), a.Compare(b)) })
		for _, key := range keys {
			// Kubernetes itself has only ever served one kind in two groups.
			distinct := cluster.IsBuiltInGroup(key.Group) && cluster.IsBuiltInGroup(original.Group) && key.Kind != original.Kind
			if !key.Is(original.GroupKind()) && !distinct {
				aliases[key] = original
			}
		}
	}
	return aliases
}

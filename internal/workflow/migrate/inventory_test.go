package migrate

import (
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
)

func TestAnAppThatOnlySharesANamespaceStays(t *testing.T) {
	namespace, moving, staying := object.NamespaceKey("shop"), object.ClaimKey("shop", "moving"), object.ClaimKey("shop", "staying")
	for name, c := range map[string]struct{ has, want []object.Key }{
		"the migrated app": {[]object.Key{namespace, moving, staying}, []object.Key{namespace, moving}},
		"its neighbour":    {[]object.Key{namespace, staying}, nil},
		"only a Namespace": {[]object.Key{namespace}, []object.Key{namespace}},
	} {
		entries := map[object.Key]inventory.Entry{}
		for _, key := range c.has {
			entries[key] = inventory.Entry{Key: key}
		}
		got := following(entries, func(entry inventory.Entry) bool { return entry.Key != staying })
		if len(got) != len(c.want) || slices.ContainsFunc(c.want, func(key object.Key) bool { return got[key].Key != key }) {
			t.Errorf("of %s, %v moves", name, got)
		}
	}
}

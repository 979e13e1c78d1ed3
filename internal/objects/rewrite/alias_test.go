package rewrite

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
)

func TestWhichOfTwoKeysWithOneUIDIsTheOriginal(t *testing.T) {
	of := func(kind, name string) *object.Object {
		return &object.Object{Key: object.NewKey(schema.ParseGroupKind(kind), false, name), UID: "one"}
	}
	definition := &object.Object{Key: object.NewKey(object.CustomResourceDefinition, false, "stores.z.example")}
	view, store := of("Alias.a.example", "x"), of("Store.z.example", "x")
	for name, c := range map[string]struct {
		objects []*object.Object
		served  *object.Catalog
		want    string
	}{
		"Kubernetes' own":        {[]*object.Object{view, of("Namespace", "x")}, nil, "map[a.example:Alias::x::Namespace::x]"},
		"the one that is stored": {[]*object.Object{view, store, definition}, nil, "map[a.example:Alias::x:z.example:Store::x]"},
		"the one that is served": {
			[]*object.Object{view, store, definition}, object.NewCatalog([]object.Resource{{Group: "a.example", Kind: "Alias"}}),
			"map[z.example:Store::x:a.example:Alias::x]",
		},
		"the whole":          {[]*object.Object{of("Alias.a.example", "x:tag"), store}, nil, "map[a.example:Alias::x:tag:z.example:Store::x]"},
		"neither, of a kind": {[]*object.Object{view, of("Alias.a.example", "y")}, nil, "map[]"},
		"neither, with none": {[]*object.Object{{Key: view.Key}, {Key: store.Key}}, nil, "map[]"},
	} {
		if got := fmt.Sprint(Aliases(c.objects, c.served)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

package sync

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync/change"
)

func TestAMoveToAnotherNamespaceNeedsConsent(t *testing.T) {
	type namespaces = []string
	for _, c := range []struct {
		before, after string
		was, now      namespaces
		asks          bool
	}{
		{"", "a", nil, namespaces{"a"}, false},
		{"a", "b", namespaces{"a"}, namespaces{"b"}, true},
		{"", "", namespaces{"a"}, namespaces{"b"}, true},
		{"", "a", namespaces{"a"}, namespaces{"a"}, false},
		{"", "", namespaces{"a"}, namespaces{"a", "b"}, false},
		{"", "", namespaces{"a", "b"}, namespaces{"a"}, false},
		{"", "a", namespaces{"a", "b"}, namespaces{"a"}, true},
	} {
		app := &inventory.App{Summary: inventory.Summary{Namespace: c.before}, Entries: change.Entries{}}
		for _, namespace := range c.was {
			app.Entries[object.ClaimKey(namespace, "data")] = inventory.Entry{}
		}
		var keys []object.Key
		for _, namespace := range c.now {
			keys = append(keys, object.ClaimKey(namespace, "data"))
		}
		if concern := namespaceMove(app, c.after, keys); (concern != "") != c.asks {
			t.Errorf("%+v gives %q", c, concern)
		}
	}
}

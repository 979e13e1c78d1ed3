package plan

import "testing"

// A Widget here is another kind for the object of its name, since it has that one's UID.
func TestAnAliasDoesNotPassTheGuardsOfItsOriginal(t *testing.T) {
	claim, settings := list("PersistentVolumeClaim a", "Widget a | spec: 1"), list("ConfigMap a", "Widget a")
	cases{
		"deleted alone":        {world{live: claim, removed: list("Widget a")}, list(held)},
		"replaced":             {world{live: claim, desired: list("Widget a | spec: 2"), policy: Replace}, list("update")},
		"with its original":    {world{live: settings, removed: settings}, list("delete", "skip")},
		"of an unguarded kind": {world{live: settings, removed: list("Widget a")}, list("delete")},
		"in a namespace": {
			world{live: append(list("Namespace shop"), settings...), removed: list("Widget a", "Namespace shop")}, list("delete", "delete +a"),
		},
	}.run(t)
}

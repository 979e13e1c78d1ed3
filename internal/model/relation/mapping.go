package relation

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/object"
)

// MapNamespaces returns o with each namespace that it mentions changed as
// mapping says, from old name to new: its own, a Namespace's name, and those in
// its references. All change at once, so two namespaces can swap. Every other
// byte stays as it was; if nothing changes, o itself is returned.
func (t *Table) MapNamespaces(o *object.Object, mapping map[string]string) (*object.Object, error) {
	if len(mapping) == 0 {
		return o, nil
	}
	changes := edits{}
	for _, p := range ownNamespacePaths(o) {
		field := p.Value(gjson.ParseBytes(o.Raw))
		if to, ok := mapping[field.Str]; ok {
			changes.set(field, to)
		}
	}
	t.mentions(o, func(m mention) {
		if to, ok := mapping[m.name]; ok && m.kind == object.Namespace {
			changes.set(m.nameField, m.rule.format.join(m.namespace, to))
		} else if to, ok := mapping[m.namespace]; ok && m.namespaceField.Exists() {
			changes.set(m.namespaceField, to)
		} else if ok {
			changes.set(m.nameField, m.rule.format.join(to, m.name))
		}
	})
	if len(changes) == 0 {
		return o, nil
	}
	raw, err := changes.apply(o.Raw)
	if err != nil {
		return nil, err
	}
	return object.Parse(raw)
}

func ownNamespacePaths(o *object.Object) []object.Path {
	if o.Key.Is(object.Namespace) {
		return []object.Path{{"metadata", "name"}, {"metadata", "labels", namespaceNameLabel}}
	}
	return []object.Path{{"metadata", "namespace"}}
}

// edits are new values for strings in a JSON text, by their offsets.
type edits map[int]edit

type edit struct {
	length int
	value  string
}

func (e edits) set(field gjson.Result, value string) {
	if field.Str != "" && field.Str != value {
		e[field.Index] = edit{len(field.Raw), value}
	}
}

func (e edits) apply(raw []byte) ([]byte, error) {
	out, done := make([]byte, 0, len(raw)), 0
	for _, offset := range slices.Sorted(maps.Keys(e)) {
		quoted, err := json.Marshal(e[offset].value)
		if err != nil {
			return nil, err
		}
		out = append(append(out, raw[done:offset]...), quoted...)
		done = offset + e[offset].length
	}
	return append(out, raw[done:]...), nil
}

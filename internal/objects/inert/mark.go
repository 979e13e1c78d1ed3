package inert

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
)

// Annotation lists what a copy holds, so that a restore of the copy can put it back.
const Annotation = object.Prefix + "held"

// An entry is one field that was held. It is in force for as long as the field has the value Is.
type entry struct {
	Class Class `json:"class"`
	// From is the namespace of the object that the value belongs to.
	From string `json:"from"`
	// Field is a path of the table, and At counts the places that it leads to.
	Field []string `json:"field"`
	At    int      `json:"at,omitempty"`
	// Port, for an item of a list of ports, tells the place where At may have changed.
	Port string `json:"port,omitempty"`
	Was  any    `json:"was,omitempty"`
	Is   any    `json:"is,omitempty"`
}

// readMark returns an object's entries. A mark that cannot be read releases nothing.
func readMark(fields map[string]any) (entries []entry) {
	if kjson.UnmarshalCaseSensitivePreserveInts([]byte(object.Text(fields, "metadata", "annotations", Annotation)), &entries) != nil {
		return nil
	}
	return entries
}

// fits reports whether a restore could have given the entry to an object of this kind and namespace. Whoever may
// annotate an object can write its mark, and must not get other fields written with the rights of whoever restores it.
func (e entry) fits(kind schema.GroupKind, namespace string) bool {
	return e.From != namespace && slices.ContainsFunc(table(), func(r row) bool {
		return r.Class == e.Class && !r.ForGood && (len(r.Kinds) == 0 || r.names(kind)) &&
			slices.ContainsFunc(r.paths(), func(path []string) bool { return slices.Equal(path, e.Field) })
	})
}

// withheldFrom narrows entries to the values that a copy still lacks. One that its user has given back to it is its own.
func withheldFrom(fields map[string]any, entries []entry) (withheld []entry) {
	for _, e := range entries {
		var present []any
		for _, parent := range parentsAt(e.Field, fields) {
			present = append(present, itemsOf(parent[e.Field[len(e.Field)-1]])...)
		}
		if lacking := slices.DeleteFunc(slices.Clone(itemsOf(e.Was)), func(was any) bool { return contains(present, was) }); len(lacking) > 0 {
			e.Was = lacking
			withheld = append(withheld, e)
		}
	}
	return withheld
}

func writeMark(fields map[string]any, entries []entry) error {
	annotations := object.Map(fields, "metadata", "annotations")
	if delete(annotations, Annotation); len(entries) == 0 {
		return nil
	}
	text, err := json.Marshal(entries)
	annotations[Annotation] = string(text)
	return err
}

// union keeps the order of a live copy's entries, and those that an edit has released, so that its mark is no difference.
func union(live, more []entry) []entry {
	all := slices.Clone(live)
	for _, e := range more {
		if i := slices.IndexFunc(all, func(other entry) bool { return other.standsAt(e.At, e.Port) && slices.Equal(other.Field, e.Field) }); i >= 0 {
			all[i] = e
		} else {
			all = append(all, e)
		}
	}
	return all
}

func (e entry) standsAt(at int, port string) bool {
	return e.Port == port && (port != "" || e.At == at)
}

// released returns a value without the entry's hold. A value that was put in place of another
// is known wherever it has moved to; only the place tells that one was removed.
func (e entry) released(value any, inPlace bool) any {
	if reflect.DeepEqual(value, e.Is) && (e.Is != nil || inPlace) {
		return e.Was
	}
	items, isList := value.([]any)
	was, is := itemsOf(e.Was), itemsOf(e.Is)
	if !isList || len(was) != len(is) || was[0] == nil {
		return value
	}
	items = slices.Clone(items)
	for i, item := range items {
		if j := slices.IndexFunc(is, func(held any) bool { return reflect.DeepEqual(held, item) }); j >= 0 {
			items[i] = was[j]
		}
	}
	return items
}

// release puts the entry's value back, or with dryRun only reports whether the entry is in force.
func (e entry) release(fields map[string]any, dryRun bool) (inForce bool) {
	if len(e.Field) == 0 {
		return false
	}
	name := e.Field[len(e.Field)-1]
	for at, parent := range parentsAt(e.Field, fields) {
		value := e.released(parent[name], e.standsAt(at, portOf(parent)))
		inForce = inForce || !reflect.DeepEqual(value, parent[name])
		if !dryRun {
			put(parent, name, value)
		}
	}
	return inForce
}

func put(parent map[string]any, name string, value any) {
	if parent[name] = value; value == nil {
		delete(parent, name)
	}
}

// isHeld recognises a held host that has lost its mark.
func isHeld(text string) bool {
	return strings.HasSuffix(text, domainSuffix) || strings.Contains(text, domainSuffix+"`")
}

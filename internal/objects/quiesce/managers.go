package quiesce

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// Whoever changes a field becomes its only field manager, and the former one's next server-side apply
// of another value then conflicts. So a record has each field's owners, and a resume gives it back to them.

func isDavit(m object.Manager) bool {
	return m.Name == cluster.FieldManager && m.Operation == metav1.ManagedFieldsOperationUpdate && m.Subresource == ""
}

// split divides what a manager owns into the field with its parts, and the rest.
func (f field) split(m object.Manager) (inside, outside *fieldpath.Set) {
	var prefix fieldpath.Path
	for _, name := range f.place() {
		if prefix = append(prefix, fieldpath.PathElement{FieldName: &name}); name == "nodeSelector" {
			break // It is atomic, so it is owned as a whole.
		}
	}
	all, inside := m.Fields(), fieldpath.NewSet()
	all.Iterate(func(path fieldpath.Path) {
		if len(path) >= len(prefix) && path[:len(prefix)].Equals(prefix) {
			inside.Insert(path)
		}
	})
	return inside, all.Difference(inside)
}

func owning(m object.Manager, fields *fieldpath.Set) object.Manager {
	m.FieldsV1, _ = fields.ToJSON() // It writes to memory.
	return m
}

// ownersAmong returns the managers that own the field or a part of it, each with only that.
func (f field) ownersAmong(managers []object.Manager) (owners []object.Manager) {
	for _, m := range managers {
		if inside, _ := f.split(m); !inside.Empty() {
			owners = append(owners, owning(m, inside))
		}
	}
	return owners
}

// handBack returns the managers with each of the fields that davit owns given to its former owners, and without the record.
func handBack(managers []object.Manager, fields []field) []object.Manager {
	managers = slices.Clone(managers)
	for _, f := range append(slices.Clip(fields), field{Annotation: Annotation}) {
		now := f.ownersAmong(managers)
		if len(now) > 0 && !slices.ContainsFunc(now, isDavit) {
			continue // Someone has set it since.
		}
		for i, m := range managers {
			if _, rest := f.split(m); isDavit(m) {
				managers[i] = owning(m, withoutBareAnnotations(rest))
			}
		}
		for _, owner := range f.Owners {
			i := slices.IndexFunc(managers, func(m object.Manager) bool {
				return m.Name == owner.Name && m.Operation == owner.Operation && m.Subresource == owner.Subresource
			})
			if i < 0 {
				managers = append(managers, owner)
			} else {
				managers[i] = owning(managers[i], managers[i].Fields().Union(owner.Fields()))
			}
		}
	}
	return slices.DeleteFunc(managers, func(m object.Manager) bool { return isDavit(m) && m.Fields().Empty() })
}

// withoutBareAnnotations drops the map of annotations from a set that has none of its entries.
func withoutBareAnnotations(fields *fieldpath.Set) *fieldpath.Set {
	return fields.Difference(fields.Leaves().Intersection(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata", "annotations"))))
}

// staysDavits reports whether putting the field back leaves nothing to hand back.
func (f field) staysDavits() bool {
	return len(f.Was) == 0 && len(f.Owners) == 0 || len(f.Owners) == 1 && isDavit(f.Owners[0])
}

// undoPatch puts the fields back. The server gives them to davit whatever the same request says of
// managers, so the record stays for handBackPatch, unless that would have nothing to do.
func undoPatch(o *object.Object, r record, fields []field) ([]byte, error) {
	r.Fields, r.Holds = slices.Concat(r.Fields, r.undone), nil
	if len(o.Managers()) == 0 || !slices.ContainsFunc(r.Fields, func(f field) bool { return !f.staysDavits() }) {
		return mergePatch(o, nil, fields, field.before)
	}
	for i, f := range r.Fields {
		// A restore may have brought back other managers meanwhile.
		if now := f.ownersAmong(o.Managers()); len(now) > 0 && !slices.ContainsFunc(now, isDavit) {
			r.Fields[i].Owners = now
		}
	}
	r.Undone = true
	return mergePatch(o, &r, fields, field.before)
}

// handBackPatch ends what undoPatch has begun.
func handBackPatch(o *object.Object) ([]byte, error) {
	r, err := readRecord(o)
	if err != nil || !r.Undone {
		return nil, err
	}
	metadata := map[string]any{"resourceVersion": o.ResourceVersion(), "annotations": map[string]*string{Annotation: nil}}
	if managers := handBack(o.Managers(), r.undone); len(managers) > 0 {
		metadata["managedFields"] = managers
	}
	return json.Marshal(map[string]any{"metadata": metadata})
}

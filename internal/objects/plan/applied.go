package plan

import (
	"cmp"
	"encoding/base64"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// ApplyOptions are those of every server-side apply: the manifest wins over
// other managers, and a misspelt field is an error.
func (d *Desired) ApplyOptions() cluster.WriteOptions {
	return cluster.WriteOptions{FieldManager: cmp.Or(d.Manager, cluster.FieldManager), Force: true, Strict: true}
}

// compareApplied finds what applying a manifest would change. Most often it is
// plain that nothing would, and the server is not asked.
func compareApplied(s *Step) (*dryRun, error) {
	have, want, err := liveAndDeclared(s)
	if err != nil {
		return nil, err
	}
	owned := appliedFields(s.Live, s.Desired)
	if owned != nil && object.Contains(have.Object, want.Object) && declares(owned, want.Object, have.Object) {
		return nil, nil
	}
	return &dryRun{patchType: types.ApplyPatchType, body: s.Desired.Object.Raw, options: s.Desired.ApplyOptions()}, nil
}

func concludeApplied(s *Step) (err error) {
	if s.rejected != nil {
		have, want, err := liveAndDeclared(s)
		if err != nil {
			return err
		}
		if s.Changes = declaredChanges(have, want); len(s.Changes) == 0 {
			s.set(report.Update, "no longer declares some fields")
		}
		return nil
	}
	if s.Changes, err = changesIn(s.Live, s.Proposed); len(s.Changes) > 0 || err != nil {
		return err
	}
	before, after := appliedFields(s.Live, s.Desired), appliedFields(s.Proposed, s.Desired)
	if (before == nil) != (after == nil) || before != nil && !before.Equals(after) {
		s.set(report.Update, "changes only in who manages its fields")
	}
	return nil
}

func liveAndDeclared(s *Step) (have, want *unstructured.Unstructured, err error) {
	if want, err = s.Desired.Object.Unstructured(); err == nil {
		delete(want.Object, "status")
		have, err = s.Live.Unstructured()
	}
	return have, want, err
}

// Sides returns a manifest's object before and after its step, for a diff in
// which only the step's own changes show. One of them may be nil.
func (s *Step) Sides() (before, after *object.Object, err error) {
	if s.Live == nil {
		return nil, s.Desired.Object, nil
	}
	have, err := withoutBookkeeping(s.Live)
	if err != nil {
		return nil, nil, err
	}
	if s.Desired == nil {
		before, err = object.From(have.Object)
		return before, nil, err
	}
	want, err := withoutBookkeeping(cmp.Or(s.Proposed, s.Desired.Object))
	if err != nil {
		return nil, nil, err
	}
	var shown any = have.Object
	if s.Proposed == nil {
		shown = declaredPart(have.Object, want.Object)
	}
	if before, err = object.From(shown); err == nil {
		after, err = object.From(want.Object)
	}
	return before, after, err
}

// appliedFields returns the fields of o that a desired object's manager has applied, or nil.
func appliedFields(o *object.Object, desired *Desired) *fieldpath.Set {
	for _, m := range o.Managers() {
		if m.Name == desired.ApplyOptions().FieldManager && m.Operation == metav1.ManagedFieldsOperationApply && m.Subresource == "" {
			return m.Owned()
		}
	}
	return nil
}

// declares reports whether the manifest still has every field that was applied.
// Maps and lists that are owned as a whole must be equal as a whole.
func declares(owned *fieldpath.Set, want, have map[string]any) bool {
	size := func(places []object.Place) (count int) {
		for _, place := range places {
			count += countValues(place.Parent[place.Name])
		}
		return count
	}
	wanted, all := object.Locate(owned, want)
	had, _ := object.Locate(owned, have)
	return all && size(wanted) == size(had)
}

// countValues measures a value: one that contains another of the same measure equals it.
func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			count += countValues(child)
		}
	case []any:
		for _, child := range value {
			count += countValues(child)
		}
	}
	return count
}

// declaredChanges is the best guess at the changes when the server will not say.
func declaredChanges(have, want *unstructured.Unstructured) []string {
	return object.ChangedFields(&unstructured.Unstructured{Object: declaredPart(have.Object, want.Object).(map[string]any)}, want)
}

// declaredPart returns have without the fields that want does not mention.
func declaredPart(have, want any) any {
	switch want := want.(type) {
	case map[string]any:
		if fields, ok := have.(map[string]any); ok {
			part := map[string]any{}
			for name, value := range want {
				if field, ok := fields[name]; ok {
					part[name] = declaredPart(field, value)
				}
			}
			return part
		}
	case []any:
		if items, ok := have.([]any); ok && len(items) == len(want) {
			part := make([]any, len(items))
			for i := range items {
				part[i] = declaredPart(items[i], want[i])
			}
			return part
		}
	}
	return have
}

// foldStringData moves a Secret's stringData into its data. The server would
// too, but would then not remove a key that leaves the manifest.
func foldStringData(o *object.Object) (*object.Object, error) {
	if !o.Key.Is(object.Secret) || !o.Get("stringData").IsObject() {
		return o, nil
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		plain := object.Map(u.Object, "stringData")
		if object.Map(u.Object, "data") == nil {
			u.Object["data"] = map[string]any{}
		}
		for name, value := range plain {
			if text, ok := value.(string); ok {
				object.Map(u.Object, "data")[name] = base64.StdEncoding.EncodeToString([]byte(text))
				delete(plain, name)
			}
		}
		if len(plain) == 0 {
			delete(u.Object, "stringData")
		}
		return nil
	})
}

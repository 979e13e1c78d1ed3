package platform

import (
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
)

// A generatedField has a single value that a platform has made up, and that a user may replace.
type generatedField struct {
	field
	rule *rule
}

func (t *Table) generatedIn(o *object.Object) (found []generatedField) {
	for _, r := range t.rulesFor(o.Key.GroupKind(), func(r *rule) bool { return len(r.Drop) > 0 && len(r.Values) > 0 && t.inForce(r) && r.picks(o) }) {
		for _, f := range r.assignedIn(o) {
			f.path.Each(gjson.ParseBytes(o.Raw), func(value gjson.Result) {
				if value.Type == gjson.String && r.covers(value.Str, o.Key) {
					found = append(found, generatedField{f, r})
				}
			})
		}
	}
	return found
}

// MayReclaim reports whether Reclaim can have anything to give back to an object.
func (t *Table) MayReclaim(source *object.Object) bool { return len(t.generatedIn(source)) > 0 }

// Reclaim gives desired back each generated value of source that a user has replaced in live. To clear
// the field would not bring it back: OpenShift, for one, ignores an update that removes a Route's host.
func (t *Table) Reclaim(source, desired, live *object.Object) (*object.Object, error) {
	replaced := slices.DeleteFunc(t.generatedIn(source), func(g generatedField) bool {
		return len(g.valuesIn(desired)) > 0 ||
			!slices.ContainsFunc(g.valuesIn(live), func(text string) bool { return !g.rule.covers(text, live.Key) })
	})
	if len(replaced) == 0 {
		return desired, nil
	}
	stored, err := source.Unstructured()
	if err != nil {
		return nil, err
	}
	return desired.Edit(func(u *unstructured.Unstructured) error {
		for _, g := range replaced {
			edit(g.path, u.Object, stored.Object, func(_, was any) any { return was })
		}
		return nil
	})
}

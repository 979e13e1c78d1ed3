package release

import (
	"encoding/base64"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
)

// A Path leads through maps to one of a release's values. A list is one value, as it is to Helm.
type Path []string

// Paths returns those of the user's values and of the chart's defaults, sorted.
func (r Record) Paths() []Path {
	all := slices.Concat(leaves(nil, r.defaults()), leaves(nil, object.Map(r, "config")))
	slices.SortFunc(all, slices.Compare)
	return slices.CompactFunc(all, slices.Equal)
}

func leaves(at Path, values map[string]any) (paths []Path) {
	for name := range maps.Keys(values) {
		path := append(slices.Clip(at), name)
		if inner, isMap := values[name].(map[string]any); isMap {
			paths = append(paths, leaves(path, inner)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func (r Record) defaults() map[string]any { return object.Map(r, "chart", "values") }

// Value returns what the chart was rendered with: the user's value, or else the default.
func (r Record) Value(path Path) any {
	var given any = object.Map(r, "config")
	for _, name := range path {
		values, isMap := given.(map[string]any)
		if !isMap {
			return nil // The user has set something above it, or null.
		}
		var set bool
		if given, set = values[name]; !set {
			value, _, _ := unstructured.NestedFieldNoCopy(r.defaults(), path...)
			return value
		}
	}
	return given
}

// SetValue changes the user's values, which an upgrade that is given no others renders with. nil removes a value.
func (r Record) SetValue(path Path, value any) {
	parent := map[string]any(r)
	for _, name := range append(Path{"config"}, path[:len(path)-1]...) {
		if object.Map(parent, name) == nil {
			parent[name] = map[string]any{}
		}
		parent = object.Map(parent, name)
	}
	name := path[len(path)-1]
	if byDefault, _, _ := unstructured.NestedFieldNoCopy(r.defaults(), path...); reflect.DeepEqual(byDefault, value) {
		delete(parent, name)
	} else {
		parent[name] = value
	}
}

// Substitute returns a copy of a value in which replace has had its say on each scalar, given
// the names that lead to it. A scalar that it turns into nil is dropped from its list or map.
func Substitute(path Path, value any, replace func(Path, any) any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case []any:
		items := []any{}
		for _, item := range value {
			if changed := Substitute(path, item, replace); changed != nil || item == nil {
				items = append(items, changed)
			}
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			if changed := Substitute(append(slices.Clip(path), name), field, replace); changed != nil || field == nil {
				fields[name] = changed
			}
		}
		return fields
	}
	return replace(path, value)
}

// Fills reports whether one of the chart's templates writes a value into a field of this name.
func (r Record) Fills(field string, path Path) bool {
	use := regexp.MustCompile(`\b` + regexp.QuoteMeta(field) + `:[^,\n]*\.Values\.` + regexp.QuoteMeta(strings.Join(path, ".")) + `[^.\w]`)
	return slices.ContainsFunc(object.Maps(r, "chart", "templates"), func(template map[string]any) bool {
		text, err := base64.StdEncoding.DecodeString(object.Text(template, "data"))
		return err == nil && use.Match(text)
	})
}

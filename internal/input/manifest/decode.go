package manifest

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	exactjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/report"
)

// UnknownField is a field that the Go type has no place for.
type UnknownField struct {
	Position
	// Path is the field's full name, such as "spec.selectors[2].knid".
	Path string
	// Likely is the field that was probably meant, or "".
	Likely string
}

func (f UnknownField) Error() string {
	if f.Likely == "" {
		return fmt.Sprintf("%s: unknown field %q; remove it, or check its indentation", f.Position, f.Path)
	}
	return fmt.Sprintf("%s: unknown field %q; did you mean %q?", f.Position, f.Path, f.Likely)
}

// Decode fills the value that into points at, by its json tags. Field names
// are case-sensitive, and each unknown one is an error.
func (d Document) Decode(into any) error {
	unknown, err := d.DecodeLenient(into)
	errs := []error{err}
	for _, field := range unknown {
		errs = append(errs, field)
	}
	return errors.Join(errs...)
}

// DecodeLenient is Decode for other tools' files: it returns unknown fields
// instead of failing on them. A value of the wrong type is still an error.
func (d Document) DecodeLenient(into any) ([]UnknownField, error) {
	check := typeCheck{doc: d}
	check.value(gjson.ParseBytes(d.JSON), reflect.TypeOf(into), "")
	if len(check.errs) > 0 {
		return check.unknown, errors.Join(check.errs...)
	}
	if err := exactjson.UnmarshalCaseSensitivePreserveInts(d.JSON, into); err != nil {
		return check.unknown, d.Errorf("%w", err)
	}
	return check.unknown, nil
}

// typeCheck walks a document beside a Go type, to put a line to each mismatch.
type typeCheck struct {
	doc     Document
	unknown []UnknownField
	errs    []error
}

func (c *typeCheck) value(v gjson.Result, t reflect.Type, path string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case v.Type == gjson.Null:
	case t == reflect.TypeFor[string]() && v.Type == gjson.String:
	case decodesItself(t):
		c.leaf(v, t, path)
	case t.Kind() == reflect.Struct && v.IsObject():
		c.object(v, t, path)
	case t.Kind() == reflect.Map && v.IsObject():
		v.ForEach(func(key, item gjson.Result) bool {
			c.value(item, t.Elem(), join(path, key.Str))
			return true
		})
	case t.Kind() == reflect.Slice && v.IsArray():
		v.ForEach(func(index, item gjson.Result) bool {
			c.value(item, t.Elem(), fmt.Sprintf("%s[%d]", path, index.Int()))
			return true
		})
	default:
		c.leaf(v, t, path)
	}
}

func (c *typeCheck) object(v gjson.Result, t reflect.Type, path string) {
	fields := jsonFields(t)
	v.ForEach(func(key, item gjson.Result) bool {
		if fieldType, ok := fields[key.Str]; ok {
			c.value(item, fieldType, join(path, key.Str))
			return true
		}
		c.unknown = append(c.unknown, UnknownField{
			Position: c.doc.positionAt(item.Index),
			Path:     join(path, key.Str),
			Likely:   report.Nearest(key.Str, slices.Sorted(maps.Keys(fields))),
		})
		return true
	})
}

func (c *typeCheck) leaf(v gjson.Result, t reflect.Type, path string) {
	err := json.Unmarshal([]byte(v.Raw), reflect.New(t).Interface())
	if err == nil {
		return
	}
	if path == "" {
		path = "this value"
	}
	at := c.doc.positionAt(v.Index)
	if decodesItself(t) {
		c.errs = append(c.errs, at.Errorf("%s: %w", path, err))
	} else {
		c.errs = append(c.errs, at.Errorf("%s must be %s", path, expectation(t, v)))
	}
}

func expectation(t reflect.Type, found gjson.Result) string {
	switch t.Kind() {
	case reflect.String:
		if found.Type == gjson.JSON {
			return "text, not a list or a map"
		}
		return "text; put the value in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return "base64 text"
		}
		return `a list; start each item with "- "`
	case reflect.Struct, reflect.Map:
		return `a map of "name: value" fields`
	case reflect.Float32, reflect.Float64:
		return "a number, without quotes"
	default:
		return fmt.Sprintf("a whole number (%s), without quotes", t.Kind())
	}
}

func decodesItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// knownFields caches jsonFields, which every object of a large app would repeat.
var knownFields sync.Map

// jsonFields returns a struct's fields by JSON name, with embedded structs inlined.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	if known, ok := knownFields.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	fields, own := map[string]reflect.Type{}, map[string]reflect.Type{}
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		embedded := f.Type
		if embedded.Kind() == reflect.Pointer {
			embedded = embedded.Elem()
		}
		switch {
		case f.Anonymous && name == "" && embedded.Kind() == reflect.Struct:
			maps.Copy(fields, jsonFields(embedded))
		case name == "-" || !f.IsExported():
		case name == "":
			own[f.Name] = f.Type
		default:
			own[name] = f.Type
		}
	}
	maps.Copy(fields, own)
	knownFields.Store(t, fields)
	return fields
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

package rewrite

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	strictjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
)

// A shape says which fields a kind has. A server drops any other without a word.
type shape struct {
	// builtIn is an empty object of a built-in kind, or nil.
	builtIn runtime.Object
	// schema is that of a custom kind, if it is known.
	schema gjson.Result
}

// shapeOf takes the object's CustomResourceDefinition, which may be nil.
func shapeOf(o, definition *object.Object) shape {
	var s shape
	s.builtIn, _ = scheme.Scheme.New(o.Key.GroupKind().WithVersion(o.Version())) // It fails for other kinds.
	if definition != nil {
		s.schema = definition.Get(`spec.versions.#(name=="` + o.Version() + `").schema.openAPIV3Schema`)
	}
	return s
}

// UnknownFields names the fields of a custom resource that its definition has no place for.
func UnknownFields(o, definition *object.Object) []string {
	return shapeOf(o, definition).outsideSchema(o.Raw)
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// admits fails if a change brought in a misspelt field, or a value of the wrong type.
func (s shape) admits(before, after []byte) error {
	known := s.misfits(before) // A newer server has fields that this program does not know.
	added := slices.DeleteFunc(s.misfits(after), func(misfit string) bool { return slices.Contains(known, misfit) })
	if len(added) == 0 {
		return nil
	}
	return errors.New(strings.Join(added, ", "))
}

func (s shape) misfits(raw []byte) (found []string) {
	var into any = &struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}{}
	if s.builtIn != nil {
		into = s.builtIn.DeepCopyObject()
	} else {
		found, raw = s.outsideSchema(raw), []byte(gjson.GetBytes(raw, "{metadata}").Raw)
	}
	unknown, err := strictjson.UnmarshalStrict(raw, into, strictjson.DisallowUnknownFields)
	for _, err := range append(unknown, err) {
		if err != nil {
			found = append(found, listIndex.ReplaceAllString(err.Error(), ""))
		}
	}
	return found
}

func (s shape) outsideSchema(raw []byte) []string {
	if !s.schema.Exists() {
		return nil
	}
	return outside(s.schema, gjson.ParseBytes(raw), "")
}

func outside(schema, value gjson.Result, path string) (found []string) {
	switch {
	case value.Type == gjson.Null:
	case schema.Get("type").Str == "string" && value.Type != gjson.String:
		found = append(found, fmt.Sprintf("field %q takes a string", path))
	case value.IsArray() && schema.Get("items").IsObject():
		items := schema.Get("items")
		for _, item := range value.Array() {
			found = append(found, outside(items, item, path)...)
		}
	case value.IsObject():
		properties, others := schema.Get("properties"), schema.Get("additionalProperties")
		open := schema.Get("x-kubernetes-preserve-unknown-fields").Bool() || others.Bool()
		isResource := path == "" || schema.Get("x-kubernetes-embedded-resource").Bool()
		value.ForEach(func(name, child gjson.Result) bool {
			at := strings.TrimPrefix(path+"."+name.Str, ".")
			switch declared := properties.Get(gjson.Escape(name.Str)); {
			case isResource && slices.Contains([]string{"apiVersion", "kind", "metadata"}, name.Str):
			case declared.Exists():
				found = append(found, outside(declared, child, at)...)
			case others.IsObject():
				found = append(found, outside(others, child, at)...)
			case !open:
				found = append(found, fmt.Sprintf("unknown field %q", at))
			}
			return true
		})
	}
	return found
}

package object

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Path leads from a JSON value to some values within it.
type Path []string

// EachItem is the step into every item of a list. No field is unnamed.
const EachItem = ""

var pathStep = regexp.MustCompile(`^(?:\.?\[\*?\]|\.?\['([^']+)'\]|\.?\["([^"]+)"\]|\.([^.\[\]{}*\s]+))`)

// ParsePath reads the notation that v1alpha1.RelationSpec describes, and
// JSONPath's leading dot and [*] too. The empty path leads to the value itself.
func ParsePath(text string) (Path, error) {
	var p Path
	rest := text
	if rest != "" && !strings.HasPrefix(rest, ".") {
		rest = "." + rest
	}
	for rest != "" {
		m := pathStep.FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf("%q is not a path; write it like spec.items[].name or metadata.annotations['example.com/key']", text)
		}
		p = append(p, m[1]+m[2]+m[3])
		rest = rest[len(m[0]):]
	}
	return p, nil
}

// Each calls fn with every value at the end of the path.
func (p Path) Each(v gjson.Result, fn func(gjson.Result)) {
	if len(p) == 0 {
		fn(v)
		return
	}
	wantItems := p[0] == EachItem
	if v.Type != gjson.JSON || v.IsArray() != wantItems {
		return
	}
	several := wantItems || strings.Contains(p[0], "*")
	v.ForEach(func(field, value gjson.Result) bool {
		if !wantItems && !Matches(p[0], field.Str) {
			return true
		}
		p[1:].Each(value, fn)
		return several
	})
}

// Value returns the value of an optional field, whose path may be nil.
func (p Path) Value(v gjson.Result) (found gjson.Result) {
	if p != nil {
		p.Each(v, func(value gjson.Result) { found = value })
	}
	return found
}

// Matches reports whether text is pattern, in which a * stands for any text.
func Matches(pattern, text string) bool {
	start, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == text
	}
	text, begins := strings.CutPrefix(text, start)
	for begins {
		part, after, more := strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		_, text, begins = strings.Cut(text, part)
		rest = after
	}
	return false
}

var kindPattern = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*(\.[a-z0-9.-]+)?$`)

// ParseKind reads Kind.group, or Kind alone in the core group.
func ParseKind(text string) (schema.GroupKind, error) {
	if !kindPattern.MatchString(text) {
		return schema.GroupKind{}, fmt.Errorf("%q is not a kind; write it like ServiceAccount or Widget.example.com", text)
	}
	return schema.ParseGroupKind(text), nil
}

// IsGeneratedName reports whether name is prefix and five of the characters
// that Kubernetes generates names from.
func IsGeneratedName(name, prefix string) bool {
	suffix, ok := strings.CutPrefix(name, prefix)
	return ok && len(suffix) == 5 && strings.Trim(suffix, "bcdfghjklmnpqrstvwxz2456789") == ""
}

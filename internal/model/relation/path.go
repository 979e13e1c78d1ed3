package relation

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A path leads from a JSON value to some values within it.
type path []string

// eachItem is the step into every item of a list. No field is unnamed.
const eachItem = ""

var pathStep = regexp.MustCompile(`^(?:\.?\[\*?\]|\.?\['([^']+)'\]|\.?\["([^"]+)"\]|\.([^.\[\]{}*\s]+))`)

// parsePath reads the notation that v1alpha1.RelationSpec describes, and
// JSONPath's leading dot and [*] too. The empty path leads to the value itself.
func parsePath(text string) (path, error) {
	var p path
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

// each calls fn with every value at the end of the path.
func (p path) each(v gjson.Result, fn func(gjson.Result)) {
	if len(p) == 0 {
		fn(v)
		return
	}
	wantItems := p[0] == eachItem
	if v.Type != gjson.JSON || v.IsArray() != wantItems {
		return
	}
	v.ForEach(func(field, value gjson.Result) bool {
		if !wantItems && field.Str != p[0] {
			return true
		}
		p[1:].each(value, fn)
		return wantItems
	})
}

// value returns the value of an optional field, whose path may be nil.
func (p path) value(v gjson.Result) (found gjson.Result) {
	if p != nil {
		p.each(v, func(value gjson.Result) { found = value })
	}
	return found
}

// A tree holds a kind's rules by their paths, so that one pass over an object
// serves them all.
type tree struct {
	rules []*Rule
	next  map[string]*tree
}

func (t *tree) add(p path, r *Rule) {
	for _, step := range p {
		if t.next == nil {
			t.next = map[string]*tree{}
		}
		if t.next[step] == nil {
			t.next[step] = &tree{}
		}
		t = t.next[step]
	}
	t.rules = append(t.rules, r)
}

// walk calls fn with each rule and each part of v that the rule's path leads to.
func (t *tree) walk(v gjson.Result, fn func(*Rule, gjson.Result)) {
	for _, r := range t.rules {
		fn(r, v)
	}
	if t.next == nil || v.Type != gjson.JSON {
		return
	}
	isList, unseen := v.IsArray(), len(t.next)
	v.ForEach(func(field, value gjson.Result) bool {
		if next := t.next[field.Str]; next != nil {
			next.walk(value, fn)
			unseen--
		}
		return isList || unseen > 0
	})
}

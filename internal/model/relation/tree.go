package relation

import (
	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/model/object"
)

// A tree holds a kind's rules by their paths, so that one pass over an object
// serves them all.
type tree struct {
	rules []*Rule
	next  map[string]*tree
}

func (t *tree) add(p object.Path, r *Rule) {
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

// Package relation holds the one table that says which field of which kind
// points at which other object. Selection follows it, a restore orders by it,
// namespace mapping rewrites through it, and prune asks it who still needs an
// object. The built-in relations are data, in the format in which users add
// their own.
package relation

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

//go:embed builtin/*.yaml
var builtinFiles embed.FS

// Table is a set of relations. It is safe for concurrent use.
type Table struct {
	trees    map[schema.GroupKind]*tree
	podSpecs map[schema.GroupKind]object.Path
	backward map[schema.GroupKind][]*Rule
	series   map[schema.GroupKind]bool
}

// Builtin returns the table of the built-in relations alone.
func Builtin() *Table { return builtinTable() }

// New returns the table of the built-in relations and the user's.
func New(user []v1alpha1.Relation) (*Table, error) {
	if len(user) == 0 {
		return Builtin(), nil
	}
	return newTable(slices.Concat(builtinRelations(), user))
}

// Validate says what is wrong with a relation, if anything.
func Validate(r v1alpha1.Relation) error {
	_, err := compile(r)
	return err
}

var builtinTable = sync.OnceValue(func() *Table {
	t, err := newTable(builtinRelations())
	mustBeSound(err)
	return t
})

var builtinRelations = sync.OnceValue(func() (all []v1alpha1.Relation) {
	names, err := fs.Glob(builtinFiles, "builtin/*.yaml")
	mustBeSound(err)
	for _, name := range names {
		text, err := builtinFiles.ReadFile(name)
		mustBeSound(err)
		for _, document := range bytes.Split(text, []byte("---"))[1:] {
			var r v1alpha1.Relation
			mustBeSound(yaml.UnmarshalStrict(document, &r))
			all = append(all, r)
		}
	}
	return all
})

func mustBeSound(err error) {
	if err != nil {
		panic(fmt.Sprintf("built-in relations: %v", err))
	}
}

func newTable(relations []v1alpha1.Relation) (*Table, error) {
	t := &Table{
		trees:    map[schema.GroupKind]*tree{},
		podSpecs: map[schema.GroupKind]object.Path{},
		backward: map[schema.GroupKind][]*Rule{},
		series:   map[schema.GroupKind]bool{},
	}
	var podRules []*Rule
	templates := map[schema.GroupKind][]object.Path{}
	for _, r := range relations {
		c, err := compile(r)
		if err != nil {
			return nil, err
		}
		for _, kind := range c.from {
			for _, rule := range c.rules {
				t.add(kind, rule.path, rule)
			}
			if c.podSpec != nil {
				templates[kind] = append(templates[kind], c.podSpec)
				t.podSpecs[kind] = templates[kind][0]
			}
			if kind == object.Pod {
				podRules = append(podRules, c.rules...)
			}
		}
	}
	delete(templates, object.Pod)
	podRules = slices.DeleteFunc(podRules, func(rule *Rule) bool { return len(rule.path) == 0 || rule.path[0] != "spec" })
	for kind, podSpecs := range templates {
		for _, podSpec := range podSpecs {
			for _, rule := range podRules {
				t.add(kind, slices.Concat(podSpec, rule.path[1:]), rule)
			}
		}
	}
	return t, nil
}

func (t *Table) add(kind schema.GroupKind, at object.Path, rule *Rule) {
	if t.trees[kind] == nil {
		t.trees[kind] = &tree{}
	}
	t.trees[kind].add(at, rule)
	if rule.series {
		t.series[rule.to] = true
	}
	if rule.Backward {
		t.backward[kind] = append(t.backward[kind], rule)
	}
}

// PodSpecPath returns the fields that lead to a kind's pod spec, such as spec,
// template, spec. A Pod's is just spec.
func (t *Table) PodSpecPath(kind schema.GroupKind) ([]string, bool) {
	p, ok := t.podSpecs[kind]
	return slices.Clone(p), ok
}

// LeadsBack reports whether selection may bring objects of the kind referrer
// along with an object of the kind target that they name.
func (t *Table) LeadsBack(target, referrer schema.GroupKind) bool {
	return slices.ContainsFunc(t.backward[referrer], func(r *Rule) bool {
		return r.kind != nil || r.to == target
	})
}

// FoundBySearch reports whether objects of a kind can be related to one that
// does not name them, because they name it or are part of its series.
func (t *Table) FoundBySearch(kind schema.GroupKind) bool {
	return len(t.backward[kind]) > 0 || t.series[kind]
}

package selection

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"davit.dev/davit/internal/model/scope"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// stored is a Source over objects in memory, as a backup is one over a repository.
type stored []*object.Object

var storedKinds = object.NewCatalog([]object.Resource{
	{Version: "v1", Kind: "Namespace", Plural: "namespaces"},
	{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true},
	{Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true},
	{Group: "example.com", Version: "v1", Kind: "Widget", Plural: "widgets"},
})

func (stored) Catalog() *object.Catalog { return storedKinds }

func (s stored) List(_ context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	for _, o := range s {
		if o.Key.Is(r.GroupKind()) && (q.Namespace == "" || q.Namespace == o.Key.Namespace) {
			if err := visit(o); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s stored) Get(_ context.Context, r object.Resource, namespace, name string) (*object.Object, error) {
	if i := slices.IndexFunc(s, func(o *object.Object) bool { return o.Key == r.Key(namespace, name) }); i >= 0 {
		return s[i], nil
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
}

// counted notes the reads that go to a source.
type counted struct {
	Source
	mu    sync.Mutex
	lists map[string][]string // namespaces, by resource
	gets  int
}

func count(source Source) *counted { return &counted{Source: source, lists: map[string][]string{}} }

func (c *counted) List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	c.mu.Lock()
	c.lists[r.Name()] = append(c.lists[r.Name()], q.Namespace)
	c.mu.Unlock()
	return c.Source.List(ctx, r, q, visit)
}

func (c *counted) Get(ctx context.Context, r object.Resource, namespace, name string) (*object.Object, error) {
	c.mu.Lock()
	c.gets++
	c.mu.Unlock()
	return c.Source.Get(ctx, r, namespace, name)
}

// outcome is a selection under test.
type outcome struct {
	*Result
	t *testing.T
}

// mustSelect also checks that each member, and nothing else, was emitted once.
func mustSelect(t *testing.T, source Source, rules scope.Rules) outcome {
	t.Helper()
	var mu sync.Mutex
	emitted := []object.Key{}
	result, err := Select(t.Context(), source, rules, Options{Emit: func(o *object.Object) error {
		mu.Lock()
		defer mu.Unlock()
		emitted = append(emitted, o.Key)
		return nil
	}})
	if err != nil {
		t.Fatal(err)
	}
	slices.SortFunc(emitted, object.Key.Compare)
	if diff := cmp.Diff(result.Keys(), emitted); diff != "" {
		t.Errorf("emitted objects are not the members: %s", diff)
	}
	return outcome{result, t}
}

func (o outcome) names(keep func(object.Key) bool) (names []string) {
	for _, key := range o.Keys() {
		if keep == nil || keep(key) {
			names = append(names, key.Short())
		}
	}
	return sortedSet(names)
}

func clusterScoped(key object.Key) bool { return key.Namespace == "" }

func (o outcome) exactly(keep func(object.Key) bool, want ...string) outcome {
	o.t.Helper()
	if diff := cmp.Diff(sortedSet(want), o.names(keep)); diff != "" {
		o.t.Errorf("members (-want +got): %s", diff)
	}
	return o
}

func (o outcome) has(names ...string) outcome   { o.t.Helper(); return o.check(true, names) }
func (o outcome) lacks(names ...string) outcome { o.t.Helper(); return o.check(false, names) }

func (o outcome) check(want bool, names []string) outcome {
	o.t.Helper()
	for _, name := range names {
		if slices.Contains(o.names(nil), name) != want {
			o.t.Errorf("%s: selected is %v, want %v", name, !want, want)
		}
	}
	return o
}

// said is a finding that a test expects, and a part of its message that tells it from others of its code.
type said struct {
	severity report.Severity
	code     report.Code
	about    string
}

func gap(code report.Code, about string) said     { return said{report.Gap, code, about} }
func warning(code report.Code, about string) said { return said{report.Warning, code, about} }
func note(code report.Code, about string) said    { return said{report.Note, code, about} }

func excluded(about string) said { return note(report.ReferenceExcluded, about) }
func dangling(about string) said { return note(report.ReferenceDangling, about) }

// finds checks that these are all of the findings.
func (o outcome) finds(want ...said) outcome {
	o.t.Helper()
	lacking := slices.ContainsFunc(want, func(s said) bool {
		return !strings.Contains(strings.Join(o.Findings.With(s.code).Of(s.severity).Lines(), "\n"), s.about)
	})
	if lacking || len(o.Findings) != len(want) {
		o.t.Errorf("want %v, got %q", want, o.Findings.Lines())
	}
	return o
}

func (o outcome) gaps() []string { return o.Findings.Of(report.Gap).Lines() }

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func wantRefusal(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if !report.IsRefusal(err) {
		t.Errorf("want a refusal with %q, got %v", phrases, err)
		return
	}
	wantPhrases(t, err.Error(), phrases...)
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func list(entries ...string) []string { return entries }

// unlistable is a source of which one kind can only be read by name.
type unlistable struct {
	Source
	kind string
}

func (u unlistable) List(ctx context.Context, r object.Resource, q Query, visit func(*object.Object) error) error {
	if r.Kind == u.kind {
		return apierrors.NewForbidden(schema.GroupResource{Resource: r.Plural}, "", nil)
	}
	return u.Source.List(ctx, r, q, visit)
}

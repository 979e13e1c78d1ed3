package selection

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/scope"

	"davit.dev/davit/internal/model/object"
)

// bulky makes large Secrets as they are listed, each naming the next.
type bulky struct{ stored }

const bulkyCount, bulkySize = 64, 1 << 20

func (b bulky) List(_ context.Context, r object.Resource, _ Query, visit func(*object.Object) error) error {
	for i := 0; i < bulkyCount && r.GroupKind() == object.Secret; i++ {
		o, err := object.Parse(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s%d","namespace":"a"},
			"data":%q,"links":[{"kind":"Secret","name":"s%d"}]}`, i, strings.Repeat("x", bulkySize), i+1))
		if err == nil {
			err = visit(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestMembersDoNotKeepTheirObjects(t *testing.T) {
	inUse := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := inUse()
	got := mustSelect(t, bulky{}, scope.Rules{Relations: links})
	if grown := inUse() - before; len(got.Members) != bulkyCount || grown > bulkyCount*bulkySize/8 {
		t.Errorf("%d members hold %d bytes", len(got.Members), grown)
	}
	runtime.KeepAlive(got)
}

func TestAnUndoBackupGivesBackLabelledObjects(t *testing.T) {
	label := map[string]string{"velero.io/exclude-from-backup": "true"}
	source := stored{build(object.NamespaceKey("a"), label), build(object.NewKey(object.Secret, true, "s", "a"), label)}
	got, err := Select(t.Context(), source, scope.Rules{}, Options{ignoreExclusionLabels: true})
	if err != nil || len(got.Members) != len(source) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestABackupWithoutNamespaceObjectsIsFilteredByNamespace(t *testing.T) {
	source := smallSource()[2:]
	known := []scope.Namespace{{Name: "a", Labels: map[string]string{"team": "sales"}}, {Name: "b"}}
	result, err := Select(t.Context(), source, scope.Rules{Filter: scope.Filter{IncludeNamespaces: list("a")}}, Options{knownNamespaces: known})
	if err != nil {
		t.Fatal(err)
	}
	outcome{result, t}.exactly(nil, "Secret a/db", "Secret a/db-old", "Secret a/web").finds()
	if len(result.Namespaces) != 1 || result.Namespaces[0].Labels["team"] != "sales" {
		t.Errorf("namespaces: %v", result.Namespaces)
	}
}

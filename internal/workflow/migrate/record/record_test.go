package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/workflow/migrate/settings"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The sample has every field of version 1. Never change it: a rollback may come
// from a later davit than the cutover.
func frozenRecord(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/record-1.json")
	must(t, err)
	return string(text)
}

func TestFrozenRecordOpensAndLosesNothing(t *testing.T) {
	text := frozenRecord(t)
	r, err := parse(text)
	must(t, err)
	if r.Phase != Completed || len(r.Created) != 4 || r.Created[3].String() != "apps:StatefulSet:tryshop:shop" {
		t.Errorf("phase %s, created %v", r.Phase, r.Created)
	}
	_, err = settings.Parse(r.Spec.Settings)
	must(t, err)

	written, err := json.Marshal(r)
	must(t, err)
	var want, got map[string]any
	must(t, errors.Join(json.Unmarshal([]byte(text), &want), json.Unmarshal(written, &got)))
	got["created"] = want["created"]                     // gzip's output may change with Go's version.
	delete(want["runner"].(map[string]any), "processes") // The lease says whether a runner lives.
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("written again (-frozen +now):\n%s", diff)
	}
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	frozen := frozenRecord(t)
	for text, want := range map[string]string{
		`{"version":2,"phase":7}`: "upgrade davit",
		"":                        "damaged",
		"{}":                      "damaged",
		frozen[:len(frozen)/2]:    "damaged",
		strings.Replace(frozen, "Completed", "Done", 1): "damaged",
	} {
		if _, err := parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAStoreWithAnOlderRecordCannotRun(t *testing.T) {
	lab := labtest.APIServer(t)
	client, err := cluster.New(lab.Config, cluster.Options{})
	must(t, err)
	namespace, ctx := lab.Namespace(t), t.Context()
	first, second := NewStore(client, namespace, "m"), NewStore(client, namespace, "m")
	defer second.Close()
	must(t, first.Load(ctx))
	first.record.Spec.Rules = new(scope.Rules)
	_, release, err := first.Hold(ctx, "cutover")
	must(t, err)

	must(t, second.Load(ctx))
	must(t, first.Update(ctx, func(r *Record) { r.Phase = Starting }))
	must(t, release(nil))
	first.Close()
	if _, _, err := second.Hold(ctx, "rollback"); !errors.Is(err, errTakenOver) {
		t.Errorf("a store with an older record got %v", err)
	}
}

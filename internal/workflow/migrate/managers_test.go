package migrate

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

func TestAStoppedWorkloadMovesWithItsFormerManagers(t *testing.T) {
	workload := func(uid, manager string) *object.Object {
		o, err := object.Parse(fmt.Appendf(nil, `{"apiVersion": "apps/v1", "kind": "Deployment",
			"metadata": {"name": "web", "namespace": "shop", "uid": %q, "managedFields": [{"manager": %q}]}}`, uid, manager))
		if err != nil {
			t.Fatal(err)
		}
		return o
	}
	for uid, want := range map[string]string{"same": "helm", "made anew": "davit"} {
		a, before := &app{objects: []*object.Object{workload(uid, "davit")}}, workload("same", "helm")
		err := a.recallManagers(map[object.Key]cluster.Found{before.Key: {Object: before}})
		if got := a.objects[0].Managers(); err != nil || len(got) != 1 || got[0].Name != want {
			t.Errorf("%s: got %v and %v, want %s", uid, got, err, want)
		}
	}
}

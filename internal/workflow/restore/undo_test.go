package restore

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

func TestSomeObjectBearsTheNameOfTheUndoBackup(t *testing.T) {
	step := func(action report.Action, kind schema.GroupKind, namespace, name string) *plan.Step {
		s := &plan.Step{Action: action, Key: object.NewKey(kind, namespace != "", name, namespace), Live: &object.Object{}, Workload: kind == object.Deployment}
		if action != report.Delete {
			s.Desired = &plan.Desired{}
		}
		return s
	}
	around := []*plan.Step{
		step(report.Unchanged, object.ClusterRole, "", "shared"),
		step(report.Unchanged, object.Namespace, "", "other"),
		step(report.Unchanged, object.Namespace, "", "shop"),
		step(report.Unchanged, object.Deployment, "shop", "idle"),
		step(report.Skip, object.Secret, "shop", "left"),
		step(report.Unchanged, object.Service, "shop", "first"),
		step(report.Unchanged, object.Service, "shop", "second"),
	}
	for name, c := range map[string]struct {
		change *plan.Step
		want   []string
	}{
		"an update":              {step(report.Update, object.Secret, "shop", "it"), []string{"it", "shop", "first"}},
		"a workload's update":    {step(report.Update, object.Deployment, "shop", "it"), []string{"shop", "first", "it"}},
		"a replacement":          {step(report.Replace, object.Secret, "shop", "it"), []string{"shop", "first", "it"}},
		"a deletion":             {step(report.Delete, object.Secret, "shop", "it"), []string{"shop", "first"}},
		"outside all namespaces": {step(report.Replace, object.ClusterRole, "", "it"), []string{"it"}},
	} {
		var got []string
		for _, s := range undoWitnesses(append(slices.Clip(around), c.change)) {
			got = append(got, s.Key.Name)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

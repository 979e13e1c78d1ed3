package quiesce

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

func TestHandBackLeavesDavitNothingOfAStop(t *testing.T) {
	const selector = `"f:template":{"f:spec":{"f:nodeSelector":{}}}`
	user := func(fields string) object.Manager {
		return object.Manager{Name: "pipeline", Operation: metav1.ManagedFieldsOperationApply, FieldsV1: []byte(`{"f:spec":{` + fields + `}}`)}
	}
	davit := object.Manager{Name: cluster.FieldManager, Operation: metav1.ManagedFieldsOperationUpdate,
		FieldsV1: []byte(`{"f:metadata":{"f:annotations":{".":{},"f:` + Annotation + `":{}}},"f:spec":{` + selector + `}}`)}
	for _, before := range []object.Manager{user(`"f:selector":{}`), user(`"f:selector":{},` + selector)} {
		fields := selectNoNode(nil)
		fields[0].Owners = fields[0].ownersAmong([]object.Manager{before})
		got := handBack([]object.Manager{user(`"f:selector":{}`), davit}, fields)
		if len(got) != 1 || !got[0].Fields().Equals(before.Fields()) {
			t.Errorf("got %s, want %s", got, before.FieldsV1)
		}
	}
}

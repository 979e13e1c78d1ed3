package operator

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

const markAnnotation = object.Prefix + "run"

// mark records which resource a run belongs to, and how it ended. It is an
// annotation because a restored copy has its annotations from the first
// instant, while its UID is new and its status empty.
type mark struct {
	Name  string         `json:"name"`
	UID   types.UID      `json:"uid"`
	Phase v1alpha1.Phase `json:"phase,omitempty"`
	Ended *metav1.Time   `json:"ended,omitempty"`
}

// markOf returns a resource's mark. One that names another resource does not
// count: whoever copies a manifest and renames it wants a new run.
func markOf(resource metav1.Object) (m mark, marked bool) {
	if json.Unmarshal([]byte(resource.GetAnnotations()[markAnnotation]), &m) != nil || m.Name != resource.GetName() {
		return mark{Name: resource.GetName(), UID: resource.GetUID()}, false
	}
	return m, true
}

func (m mark) putOn(resource metav1.Object) {
	text, _ := json.Marshal(m) // Nothing in a mark can fail to marshal.
	annotations := resource.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[markAnnotation] = string(text)
	resource.SetAnnotations(annotations)
}

// isCopy reports whether a resource was restored, and so stands for another's run.
func isCopy(resource metav1.Object) bool {
	m, _ := markOf(resource)
	return m.UID != resource.GetUID()
}

package scope

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/object"
)

// Namespace is what it takes to create a namespace faithfully when its object
// is not in a backup.
type Namespace struct {
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Object returns the Namespace as far as it is known.
func (n Namespace) Object() (*object.Object, error) {
	return object.From(metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Namespace.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels, Annotations: n.Annotations},
	})
}

// Unlisted is a kind of which a selection may lack objects, since they could not be read.
type Unlisted struct {
	Group string `json:"group,omitempty"`
	// Kind is empty for a group whose kinds could not even be discovered.
	Kind string `json:"kind,omitempty"`
	// Namespace is empty for all.
	Namespace string `json:"namespace,omitempty"`
}

// Covers reports whether the object with this key is among those that could not be read.
func (u Unlisted) Covers(key object.Key) bool {
	return u.Group == key.Group && (u.Kind == "" || u.Kind == key.Kind) && (u.Namespace == "" || u.Namespace == key.Namespace)
}

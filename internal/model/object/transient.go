package object

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// GroupLabel is on claims while they are cut as one VolumeGroupSnapshot, which selects them by it. Its value is that one's name.
	GroupLabel = Prefix + "snapshot-group"
	// GroupManager is the field manager of that label, and begins that name.
	GroupManager = "davit-snapshot-group"
)

// IsTransient reports whether davit made the object for the length of one run, or had a controller make it.
func (o *Object) IsTransient() bool {
	return o.Labels[TransientLabel] == "true" || slices.ContainsFunc(o.Owners, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "VolumeGroupSnapshot" && strings.HasPrefix(owner.Name, GroupManager+"-")
	})
}

// WithoutGroupLabel returns the object as it is when no run is cutting it.
func (o *Object) WithoutGroupLabel() (*Object, error) {
	if o.Labels[GroupLabel] == "" {
		return o, nil
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		unstructured.RemoveNestedField(u.Object, "metadata", "labels", GroupLabel)
		if len(u.GetLabels()) == 0 {
			u.SetLabels(nil)
		}
		u.SetManagedFields(slices.DeleteFunc(u.GetManagedFields(), func(m metav1.ManagedFieldsEntry) bool { return m.Manager == GroupManager }))
		return nil
	})
}

package object

import (
	"bytes"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// BinderManager is the field manager that binds claims to managed resources.
const BinderManager = "davit-binder"

// controllerManagers are the field managers whose writes are not a user's intent.
var controllerManagers = []string{
	"kube-controller-manager", "kube-scheduler", "kubelet", "clusterrole-aggregation-controller",
	"cloud-controller-manager", "cert-manager-cainjector", "cainjector", "k3s", "openshift-controller-manager", BinderManager,
}

// Manager is one entry of metadata.managedFields.
type Manager struct {
	Name        string                            `json:"manager"`
	Operation   metav1.ManagedFieldsOperationType `json:"operation"`
	APIVersion  string                            `json:"apiVersion"`
	Time        string                            `json:"time,omitempty"`
	Subresource string                            `json:"subresource,omitempty"`
	FieldsType  string                            `json:"fieldsType"`
	FieldsV1    json.RawMessage                   `json:"fieldsV1"`
}

// Managers returns the object's field managers.
func (o *Object) Managers() []Manager {
	var managers []Manager
	if json.Unmarshal([]byte(o.Get("metadata.managedFields").Raw), &managers) != nil {
		return nil
	}
	return managers
}

// IsController reports whether the entry is of status, or of a well-known controller.
func (m Manager) IsController() bool {
	return m.Subresource == "status" || slices.Contains(controllerManagers, m.Name)
}

// Owned returns the fields that the manager owns, without those that only hold others.
func (m Manager) Owned() *fieldpath.Set { return m.Fields().Leaves() }

// Fields returns all that the manager owns.
func (m Manager) Fields() *fieldpath.Set {
	var fields fieldpath.Set
	if fields.FromJSON(bytes.NewReader(m.FieldsV1)) != nil {
		return fieldpath.NewSet() // What cannot be read owns nothing.
	}
	return &fields
}

// A Place is where a field is in a decoded object. It is zero for an item of a list.
type Place struct {
	Parent map[string]any
	Name   string
}

// Locate finds the fields of a set in a decoded object, and reports whether it has them all.
func Locate(set *fieldpath.Set, fields map[string]any) (places []Place, all bool) {
	all = true
	set.Iterate(func(path fieldpath.Path) {
		place, found := locate(path, fields)
		if all = all && found; found && place.Parent != nil {
			places = append(places, place)
		}
	})
	return places, all
}

func locate(path fieldpath.Path, at any) (place Place, found bool) {
	for _, step := range path {
		if place = (Place{}); step.FieldName != nil {
			place.Parent, _ = at.(map[string]any)
			place.Name = *step.FieldName
			at, found = place.Parent[place.Name]
		} else {
			items, _ := at.([]any)
			i := slices.IndexFunc(items, func(item any) bool { return isItem(step, item) })
			if found = i >= 0; found {
				at = items[i]
			}
		}
		if !found {
			break
		}
	}
	return place, found
}

// isItem lets an item leave out a key that has a default, such as a port's protocol.
func isItem(step fieldpath.PathElement, item any) bool {
	if step.Key == nil {
		return step.Value != nil && value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, _ := item.(map[string]any)
	matched := false
	for _, key := range *step.Key {
		if have, ok := fields[key.Name]; ok {
			if !value.Equals(key.Value, value.NewValueInterface(have)) {
				return false
			}
			matched = true
		}
	}
	return matched
}

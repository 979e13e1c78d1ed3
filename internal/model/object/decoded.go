package object

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Map returns the map at a path of a decoded object, to read or change in
// place, or nil.
func Map(fields map[string]any, path ...string) map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	found, _ := value.(map[string]any)
	return found
}

// Maps is Map for a list of maps.
func Maps(fields map[string]any, path ...string) []map[string]any {
	value, _, _ := unstructured.NestedFieldNoCopy(fields, path...)
	list, _ := value.([]any)
	var found []map[string]any
	for _, item := range list {
		if item, ok := item.(map[string]any); ok {
			found = append(found, item)
		}
	}
	return found
}

// Text returns the string at a path of a decoded object, or "".
func Text(fields map[string]any, path ...string) string {
	text, _, _ := unstructured.NestedString(fields, path...)
	return text
}

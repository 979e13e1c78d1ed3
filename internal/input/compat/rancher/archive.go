package rancher

import (
	"bytes"
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
)

// FiltersFile holds the ResourceSet that an archive was made from.
const FiltersFile = "filters/filters.json"

// ControllerReferences returns those of a FiltersFile.
func ControllerReferences(filters []byte) ([]v1alpha1.ControllerReference, error) {
	var set struct {
		ControllerReferences []v1alpha1.ControllerReference `json:"controllerReferences"`
	}
	err := json.Unmarshal(filters, &set)
	return set.ControllerReferences, err
}

// ObjectFile reads a path of an archive: <plural>.<group>#<version>/[<namespace>/]<name>.json.
func ObjectFile(path string) (resource schema.GroupResource, namespace string, ok bool) {
	elements := strings.Split(path, "/")
	name, _, versioned := strings.Cut(elements[0], "#")
	if !versioned || len(elements) < 2 || len(elements) > 3 || !strings.HasSuffix(path, ".json") {
		return resource, "", false
	}
	if len(elements) == 3 {
		namespace = elements[1]
	}
	return schema.ParseGroupResource(name), namespace, true
}

// IsEncrypted reports whether an object's file holds ciphertext, which is a JSON
// string. The archive around it is never encrypted, even when its name ends in .enc.
func IsEncrypted(content []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(content), []byte(`"`)) }

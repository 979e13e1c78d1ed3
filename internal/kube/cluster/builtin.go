package cluster

import (
	"k8s.io/client-go/kubernetes/scheme"

	"davit.dev/davit/internal/model/object"
)

// IsBuiltInGroup reports whether an API group is part of Kubernetes itself.
// Discovery does not say, and groups under k8s.io can be custom too.
func IsBuiltInGroup(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) ||
		group == object.CustomResourceDefinition.Group || group == object.APIService.Group
}

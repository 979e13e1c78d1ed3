package rewrite

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
)

// GuestsAnnotation lists the init containers that a restore added to a pod or a
// Job. A volume that it added has the name of one of them.
const GuestsAnnotation = RestoreAnnotationPrefix + "containers"

// PullSecretsAnnotation lists the pull secrets that it added for them.
const PullSecretsAnnotation = RestoreAnnotationPrefix + "pull-secrets"

// dropGuests makes a restored pod equal to its original.
func dropGuests(o *object.Object, u *unstructured.Unstructured) {
	names, _ := annotationsOf(u)[GuestsAnnotation].(string)
	if names == "" {
		return
	}
	path, _ := relation.Builtin().PodSpecPath(o.Key.GroupKind())
	spec := object.Map(u.Object, path...)
	isGuest := func(name string) bool { return slices.Contains(strings.Split(names, ","), name) }
	dropItems(spec, "initContainers", isGuest)
	dropItems(spec, "volumes", func(name string) bool { return isGuest(name) && strings.HasPrefix(name, "davit-") })
	secrets, _ := annotationsOf(u)[PullSecretsAnnotation].(string)
	dropItems(spec, "imagePullSecrets", func(name string) bool { return slices.Contains(strings.Split(secrets, ","), name) })
}

package rewrite

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
)

// RestoreAnnotationPrefix begins the annotations in which a restore keeps its progress.
const RestoreAnnotationPrefix = object.Prefix + "restore-"

// Comparable reduces two forms of one object, as servers sent them, to what
// users decide, so that any difference that remains is a real one. A field
// that a controller manages in either is left out of both, and the first
// gets what platforms have assigned to the second.
func Comparable(a, b *object.Object, platforms *platform.Table) (_, _ *unstructured.Unstructured, err error) {
	cleaned, err := Clean(a)
	if err != nil {
		return nil, nil, err
	}
	return Against(cleaned, a.Managers(), b, platforms)
}

// Against is Comparable for an object that is clean already, given the field managers that it had.
func Against(
	cleaned *object.Object, managers []object.Manager, live *object.Object, platforms *platform.Table,
) (want, have *unstructured.Unstructured, err error) {
	if want, err = cleaned.Unstructured(); err != nil {
		return nil, nil, err
	}
	if have, err = live.Unstructured(); err != nil {
		return nil, nil, err
	}
	clean(live, have)
	for _, manager := range slices.Concat(managers, live.Managers()) {
		if manager.IsController() {
			fields := manager.Owned()
			if live.Key.Is(object.PersistentVolumeClaim) {
				fields = fields.Difference(chosenClass)
			}
			removeFields(fields, want)
			removeFields(fields, have)
		}
	}
	platforms.Adopt(cleaned, live, want.Object, have.Object)
	dropIncidental(live.Key, want)
	dropIncidental(live.Key, have)
	return want, have, nil
}

// chosenClass is a claim's class, in which a StatefulSet's controller only passes the user's choice on.
var chosenClass = fieldpath.NewSet(fieldpath.MakePathOrDie("spec", "storageClassName"))

func removeFields(set *fieldpath.Set, u *unstructured.Unstructured) {
	places, _ := object.Locate(set, u.Object)
	for _, place := range places {
		delete(place.Parent, place.Name)
	}
}

func dropRestoreMarks(u *unstructured.Unstructured) {
	maps.DeleteFunc(annotationsOf(u), func(name string, _ any) bool { return strings.HasPrefix(name, RestoreAnnotationPrefix) })
}

// dropIncidental removes what a new object is given, yet is no reason to change an existing one.
func dropIncidental(key object.Key, u *unstructured.Unstructured) {
	defer dropEmptyMetadata(u)
	delete(u.Object, "status")
	deleteAll(object.Map(u.Object, "metadata"), "finalizers", "generateName")
	dropRestoreMarks(u)
	spec := object.Map(u.Object, "spec")
	switch key.GroupKind() {
	case object.Namespace:
		delete(u.Object, "spec")
		deleteAll(object.Map(u.Object, "metadata", "labels"), corev1.LabelMetadataName)
	case object.PersistentVolumeClaim:
		deleteAll(spec, "volumeName", "selector", "dataSource", "dataSourceRef")
	case object.ManagedResourceClaim:
		delete(spec, "resourceRef")
	case object.PersistentVolume, object.ManagedResource:
		deleteAll(object.Map(spec, "claimRef"), "uid")
	case object.Pod:
		delete(spec, "imagePullSecrets") // Admission copies them from the account.
	case object.Lease:
		deleteAll(spec, "holderIdentity", "acquireTime", "renewTime", "leaseTransitions")
	}
}

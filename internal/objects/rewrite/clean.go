// Package rewrite turns objects as one cluster held them into objects that
// another can be given: it drops what servers assign, knows which objects are
// not restored at all, and applies the user's mappings and patches.
package rewrite

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

// A cleaner changes u, the decoded copy of original.
type cleaner func(original *object.Object, u *unstructured.Unstructured)

// cleaners are the rules that need code. The rest are in package platform.
var cleaners = map[schema.GroupKind]cleaner{
	object.CustomResourceDefinition: preserveInSchemas,
	object.Job:                      dropGeneratedSelector,
	object.ManagedResource:          releaseManaged,
	object.MutatingWebhooks:         declareNoSideEffects,
	object.PersistentVolume:         releaseVolume,
	object.PersistentVolumeClaim:    unbindClaim,
	object.Pod:                      unschedulePod,
	object.Secret:                   dropIssuedToken,
	object.Service:                  dropAllocatedAddresses,
	object.ValidatingWebhooks:       declareNoSideEffects,
}

var serverMetadata = []string{
	"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "managedFields", "ownerReferences",
}

// Clean returns o without status, owners, field managers and whatever else a
// server or a built-in controller assigned, as far as that takes code.
// platform.Table.Drop does the rest, once the user's patches have seen the object.
func Clean(o *object.Object) (*object.Object, error) {
	return o.Edit(func(u *unstructured.Unstructured) error {
		clean(o, u)
		return nil
	})
}

func clean(o *object.Object, u *unstructured.Unstructured) {
	if cleanKind, ok := cleaners[o.Key.GroupKind()]; ok {
		cleanKind(o, u)
	}
	delete(u.Object, "status")
	deleteAll(object.Map(u.Object, "metadata"), serverMetadata...)
	dropGuests(o, u)
	dropRestoreMarks(u)
	unstructured.RemoveNestedField(u.Object, "metadata", "labels", object.GroupLabel)
	dropEmptyMetadata(u)
}

func dropEmptyMetadata(u *unstructured.Unstructured) {
	metadata := object.Map(u.Object, "metadata")
	for _, field := range []string{"annotations", "labels"} {
		if len(object.Map(metadata, field)) == 0 {
			delete(metadata, field)
		}
	}
}

func deleteAll(fields map[string]any, names ...string) {
	for _, name := range names {
		delete(fields, name)
	}
}

func annotationsOf(u *unstructured.Unstructured) map[string]any {
	return object.Map(u.Object, "metadata", "annotations")
}

// dropItems removes the items of a list whose name is unwanted, and the list if that empties it.
func dropItems(parent map[string]any, field string, unwanted func(name string) bool) {
	list, _ := parent[field].([]any)
	list = slices.DeleteFunc(list, func(item any) bool {
		if fields, ok := item.(map[string]any); ok {
			item = fields["name"]
		}
		name, _ := item.(string)
		return unwanted(name)
	})
	if len(list) == 0 {
		delete(parent, field)
	} else {
		parent[field] = list
	}
}

// declareNoSideEffects replaces the values that only v1beta1 let anyone create.
func declareNoSideEffects(_ *object.Object, u *unstructured.Unstructured) {
	for _, webhook := range object.Maps(u.Object, "webhooks") {
		if webhook["sideEffects"] != "NoneOnDryRun" {
			webhook["sideEffects"] = "None"
		}
	}
}

// preserveInSchemas says v1beta1's preserveUnknownFields in the way that v1 accepts.
func preserveInSchemas(o *object.Object, u *unstructured.Unstructured) {
	if !o.Get("spec.preserveUnknownFields").Bool() {
		return
	}
	unstructured.RemoveNestedField(u.Object, "spec", "preserveUnknownFields")
	for _, version := range object.Maps(u.Object, "spec", "versions") {
		if unstructured.SetNestedField(version, "object", "schema", "openAPIV3Schema", "type") == nil {
			preserveBelow(object.Map(version, "schema", "openAPIV3Schema"), true)
		}
	}
}

// preserveBelow marks every level, since pruning starts again in each declared property.
func preserveBelow(schema map[string]any, isResource bool) {
	if schema["type"] == "object" {
		schema["x-kubernetes-preserve-unknown-fields"] = true
	}
	below := []map[string]any{object.Map(schema, "items"), object.Map(schema, "additionalProperties")}
	for name := range object.Map(schema, "properties") {
		if !isResource || name != "metadata" {
			below = append(below, object.Map(schema, "properties", name))
		}
	}
	for _, inner := range below {
		if inner != nil {
			preserveBelow(inner, inner["x-kubernetes-embedded-resource"] == true)
		}
	}
}

func dropGeneratedSelector(o *object.Object, u *unstructured.Unstructured) {
	if o.Get("spec.manualSelector").Bool() {
		return
	}
	unstructured.RemoveNestedField(u.Object, "spec", "selector")
	for _, labels := range [][]string{{"metadata", "labels"}, {"spec", "template", "metadata", "labels"}} {
		deleteAll(object.Map(u.Object, labels...), "controller-uid", "batch.kubernetes.io/controller-uid")
	}
}

func releaseVolume(o *object.Object, u *unstructured.Unstructured) {
	deleteAll(annotationsOf(u), "pv.kubernetes.io/bound-by-controller")
	unstructured.RemoveNestedField(u.Object, "metadata", "finalizers")
	claim := object.Map(u.Object, "spec", "claimRef")
	delete(claim, "resourceVersion")
	// A released volume keeps its dead claim's UID, so that no new claim gets its data unasked.
	if o.Get("status.phase").Str != string(corev1.VolumeReleased) {
		delete(claim, "uid")
	}
}

func releaseManaged(o *object.Object, u *unstructured.Unstructured) {
	// As with a volume, one that is released stays so.
	if o.Get("status.bindingPhase").Str != string(v1alpha1.Released) {
		delete(object.Map(u.Object, "spec", "claimRef"), "uid")
	}
}

func unbindClaim(o *object.Object, u *unstructured.Unstructured) {
	maps.DeleteFunc(annotationsOf(u), func(name string, _ any) bool {
		return strings.HasPrefix(name, "pv.kubernetes.io/") || strings.HasPrefix(name, "volume.kubernetes.io/") ||
			name == "volume.beta.kubernetes.io/storage-provisioner"
	})
	unstructured.RemoveNestedField(u.Object, "metadata", "finalizers")
	if o.Get("spec.volumeName").Str != "" {
		deleteAll(object.Map(u.Object, "spec"), "dataSource", "dataSourceRef")
	}
}

func unschedulePod(o *object.Object, u *unstructured.Unstructured) {
	spec := object.Map(u.Object, "spec")
	deleteAll(spec, "nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers")
	account := o.Get("spec.serviceAccountName").Str
	isToken := func(volume string) bool {
		return strings.HasPrefix(volume, "kube-api-access-") || object.IsGeneratedName(volume, account+"-token-")
	}
	dropItems(spec, "volumes", isToken)
	for _, container := range slices.Concat(object.Maps(spec, "initContainers"), object.Maps(spec, "containers")) {
		dropItems(container, "volumeMounts", isToken)
	}
	dropItems(object.Map(u.Object, "metadata"), "finalizers", func(name string) bool {
		return name == "batch.kubernetes.io/job-tracking"
	})
}

func dropIssuedToken(o *object.Object, u *unstructured.Unstructured) {
	if o.Get("type").Str != string(corev1.SecretTypeServiceAccountToken) {
		return
	}
	deleteAll(annotationsOf(u), corev1.ServiceAccountUIDKey)
	deleteAll(object.Map(u.Object, "metadata", "labels"), "kubernetes.io/legacy-token-last-used", "kubernetes.io/legacy-token-invalid-since")
	deleteAll(object.Map(u.Object, "data"), corev1.ServiceAccountTokenKey, corev1.ServiceAccountRootCAKey, corev1.ServiceAccountNamespaceKey)
}

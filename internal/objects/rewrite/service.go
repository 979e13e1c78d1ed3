package rewrite

import (
	"slices"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
)

func dropAllocatedAddresses(o *object.Object, u *unstructured.Unstructured) {
	spec := object.Map(u.Object, "spec")
	if spec["clusterIP"] != corev1.ClusterIPNone {
		// With one address, clusterIPs only repeats clusterIP.
		ofList := chose(o, "clusterIPs")
		if !ofList || len(o.Get("spec.clusterIPs").Array()) < 2 {
			delete(spec, "clusterIPs")
		}
		if !ofList && !chose(o, "clusterIP") {
			delete(spec, "clusterIP")
		}
		if !chose(o, "ipFamilies") {
			delete(spec, "ipFamilies")
		}
	}
	if spec["healthCheckNodePort"] != nil && !chose(o, "healthCheckNodePort") {
		delete(spec, "healthCheckNodePort")
	}
	for _, port := range object.Maps(spec, "ports") {
		if port["nodePort"] != nil && !choseNodePort(o, port) {
			delete(port, "nodePort")
		}
	}
}

// chose reports whether a user set a field of a Service's spec. The server
// allocates after it has recorded who set what, so its own values have no manager.
func chose(service *object.Object, field string) bool {
	if applied := lastApplied(service).Get("spec." + field); applied.Exists() {
		return applied.String() != "" // Charts write an empty value for "any".
	}
	return len(service.Get("metadata.managedFields.#.fieldsV1.f:spec.f:"+field).Array()) > 0
}

func choseNodePort(service *object.Object, port map[string]any) bool {
	for _, applied := range lastApplied(service).Get("spec.ports.#.nodePort").Array() {
		if applied.Int() == port["nodePort"] {
			return true
		}
	}
	onlyThisPort := map[string]any{"spec": map[string]any{"ports": []any{port}}}
	return slices.ContainsFunc(service.Managers(), func(manager object.Manager) bool {
		places, _ := object.Locate(manager.Owned(), onlyThisPort)
		return slices.ContainsFunc(places, func(place object.Place) bool { return place.Name == "nodePort" })
	})
}

func lastApplied(o *object.Object) gjson.Result {
	return gjson.Parse(o.Annotation(corev1.LastAppliedConfigAnnotation))
}

package rewrite

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
)

// Mappings are the changes that a user asks for, and what it takes to make them.
type Mappings struct {
	// An image mapping is of an image, or its beginning up to a "/", ":" or "@". The longest match counts.
	v1alpha1.Mappings
	// Patches apply in order, after the maps. Their targets go by the old names.
	Patches []Patch
	// Definitions are those of the custom kinds, against which patches are checked.
	Definitions map[schema.GroupKind]*object.Object
	// Cloned has the old names of the namespaces that stay, beside their copies.
	Cloned map[string]bool
	// Catalog, if set, tells which objects of a Helm release lie in no namespace.
	Catalog *object.Catalog
}

// Renaming returns the mappings that change only namespaces.
func Renaming(namespaces map[string]string) Mappings {
	return Mappings{Mappings: v1alpha1.Mappings{NamespaceMappings: namespaces}}
}

// Validate refuses names that no cluster would take.
func (m Mappings) Validate() error {
	for _, from := range slices.Sorted(maps.Keys(m.NamespaceMappings)) {
		if problems := validation.IsDNS1123Label(m.NamespaceMappings[from]); len(problems) > 0 {
			return fmt.Errorf("namespace %s cannot be mapped to %q: %s", from, m.NamespaceMappings[from], problems[0])
		}
	}
	return nil
}

// WithoutPatches returns the maps alone.
func (m Mappings) WithoutPatches() Mappings {
	m.Patches = nil
	return m
}

// Key returns the key that an object has after the mappings.
func (m Mappings) Key(key object.Key) object.Key {
	if to, ok := m.NamespaceMappings[key.Name]; ok && key.Is(object.Namespace) {
		key.Name = to
	}
	if to, ok := m.NamespaceMappings[key.Namespace]; ok {
		key.Namespace = to
	}
	return key
}

// Apply returns o, which is clean, with all mappings and patches applied, and
// the names of the patches that matched it.
func (m Mappings) Apply(o *object.Object, relations *relation.Table) (mapped *object.Object, patched []string, err error) {
	if mapped, err = relations.MapNamespaces(o, m.NamespaceMappings); err != nil {
		return nil, nil, err
	}
	if len(m.NamespaceMappings)+len(m.StorageClassMappings)+len(m.ImageMappings) > 0 {
		mapped, err = mapped.Edit(func(u *unstructured.Unstructured) error {
			m.mapClasses(o, u)
			if podSpec, ok := relations.PodSpecPath(o.Key.GroupKind()); ok {
				m.mapPodSpec(object.Map(u.Object, podSpec...))
			}
			// An object of a cloned release that stays where it is stays the original's.
			if !m.Cloned[o.Annotation(releaseNamespaceAnnotation)] || m.Key(o.Key) != o.Key {
				mapField(annotationsOf(u), releaseNamespaceAnnotation, m.NamespaceMappings)
			}
			return nil
		})
		if err == nil {
			mapped, err = m.mapRecord(o, mapped, relations)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	for _, patch := range m.Patches {
		if !patch.Target.matches(o) {
			continue
		}
		if mapped, err = patch.apply(mapped, shapeOf(o, m.Definitions[o.Key.GroupKind()])); err != nil {
			return nil, nil, err
		}
		patched = append(patched, patch.Name)
	}
	return mapped, patched, nil
}

// ClassOf returns the storage class that a claim or a volume names.
func ClassOf(o *object.Object) string {
	if class := o.Annotation(corev1.BetaStorageClassAnnotation); class != "" {
		return class
	}
	return o.Get("spec.storageClassName").Str
}

func (m Mappings) mapClasses(o *object.Object, u *unstructured.Unstructured) {
	if o.Key.Is(object.PersistentVolumeClaim) || o.Key.Is(object.PersistentVolume) {
		m.mapClass(u.Object)
	}
	for _, template := range object.Maps(u.Object, "spec", "volumeClaimTemplates") {
		m.mapClass(template)
	}
}

func (m Mappings) mapClass(claim map[string]any) {
	_, mapsNone := m.StorageClassMappings[""]
	if spec := object.Map(claim, "spec"); mapsNone && spec != nil && spec["storageClassName"] == nil {
		spec["storageClassName"] = ""
	}
	mapField(object.Map(claim, "spec"), "storageClassName", m.StorageClassMappings)
	mapField(object.Map(claim, "metadata", "annotations"), corev1.BetaStorageClassAnnotation, m.StorageClassMappings)
}

func mapField(fields map[string]any, name string, mapping map[string]string) {
	if from, ok := fields[name].(string); ok {
		if to, ok := mapping[from]; ok {
			fields[name] = to
		}
	}
}

func (m Mappings) mapPodSpec(spec map[string]any) {
	for _, container := range slices.Concat(object.Maps(spec, "initContainers"), object.Maps(spec, "containers")) {
		if image, ok := container["image"].(string); ok {
			container["image"] = m.Image(image)
		}
	}
	for _, volume := range object.Maps(spec, "volumes") {
		m.mapClass(object.Map(volume, "ephemeral", "volumeClaimTemplate"))
	}
}

// Image returns what an image is mapped to, or else the image.
func (m Mappings) Image(image string) string {
	longest := ""
	for from := range m.ImageMappings {
		rest, ok := strings.CutPrefix(image, from)
		atBoundary := rest == "" || strings.HasSuffix(from, "/") || strings.ContainsAny(rest[:1], "/:@")
		if ok && atBoundary && len(from) > len(longest) {
			longest = from
		}
	}
	if longest == "" {
		return image
	}
	return m.ImageMappings[longest] + image[len(longest):]
}

// Package variant derives a pipeline's stages, and the canary and baseline copies that they make, from an app's manifests.
package variant

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// configHashAnnotation on a pod template restarts the pods when the app's
// ConfigMaps or Secrets that they use change.
const configHashAnnotation = object.Prefix + "config-hash"

// Maker derives the objects of a rollout from an app's manifests.
type Maker struct {
	*appspec.Rollout
	Relations *relation.Table
}

func (m Maker) isWorkload(key object.Key) bool {
	return key.Is(object.Deployment) && (len(m.Workloads) == 0 || slices.Contains(m.Workloads, key.Name))
}

// configOf returns the keys of the ConfigMaps and Secrets that a workload's pods use.
func (m Maker) configOf(workload *object.Object) []object.Key {
	var keys []object.Key
	for _, use := range slices.Concat(m.Relations.Uses(workload, object.ConfigMap), m.Relations.Uses(workload, object.Secret)) {
		keys = append(keys, use.To)
	}
	slices.SortFunc(keys, object.Key.Compare)
	return slices.Compact(keys)
}

// Primary returns the manifests as they are applied, with or without the pipeline.
func (m Maker) Primary(manifests declared.List) (declared.List, error) {
	byKey := manifests.ByKey()
	var err error
	for _, d := range manifests {
		if !d.Key.Is(object.Deployment) {
			continue
		}
		var config []byte
		for _, key := range m.configOf(d.Object) {
			if used, ok := byKey[key]; ok {
				config = append(config, declared.Canonical(used.Object, declared.DataFields...)...)
			}
		}
		d.Object, err = d.Edit(func(u *unstructured.Unstructured) error {
			if config != nil {
				declared.SetField(u, declared.Digest(config), "spec", "template", "metadata", "annotations", configHashAnnotation)
			}
			if m.LabelPrimary && m.isWorkload(d.Key) {
				m.labelPods(u, appspec.Primary)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, stage := range m.Stages {
		if stage.Variant == appspec.Primary && stage.CreateService {
			service, err := m.service(manifests, stage)
			if err != nil {
				return nil, err
			}
			return append(manifests, service), checkUnused(byKey, stage, service)
		}
	}
	return manifests, nil
}

// variant returns the objects that a canary or baseline stage makes of
// manifests. A canary has its own copy of the configuration, which is new. A
// baseline shares the running one.
func (m Maker) variant(manifests declared.List, stage appspec.Stage) (declared.List, error) {
	var made declared.List
	copied := map[object.Key]bool{}
	for _, d := range manifests {
		if stage.Variant == appspec.Canary && declared.IsConfig(d.Key) && d.Get("type").Str != "kubernetes.io/service-account-token" {
			config, err := copyFor(d, stage, func(*unstructured.Unstructured) {})
			if err != nil {
				return nil, err
			}
			made, copied[d.Key] = append(made, config), true
		}
	}
	for _, d := range manifests {
		if m.isWorkload(d.Key) {
			workload, err := m.workload(d, stage, copied)
			if err != nil {
				return nil, err
			}
			made = append(made, workload)
		}
	}
	if len(made) == len(copied) {
		return nil, report.Errorf("stage %s finds no Deployment to copy; check the app's workloads, or give %s",
			stage.Name, report.Setting("quick"))
	}
	if stage.CreateService {
		service, err := m.service(manifests, stage)
		if err != nil {
			return nil, err
		}
		made = append(made, service)
	}
	return made, nil
}

func (m Maker) workload(d *declared.Manifest, stage appspec.Stage, copied map[object.Key]bool) (*declared.Manifest, error) {
	size := int64(1)
	if replicas := d.Get("spec.replicas"); replicas.Exists() {
		size = replicas.Int()
	}
	return copyFor(d, stage, func(u *unstructured.Unstructured) {
		declared.SetField(u, stage.Replicas.Of(size), "spec", "replicas")
		m.labelPods(u, stage.Variant)
		renameConfig(object.Map(u.Object, "spec", "template", "spec"), func(key object.Key) string {
			if key.Namespace = d.Key.Namespace; copied[key] {
				return key.Name + "-" + stage.Suffix
			}
			return key.Name
		})
	})
}

// service returns a ClusterIP Service that selects only the variant's pods.
func (m Maker) service(manifests declared.List, stage appspec.Stage) (*declared.Manifest, error) {
	i := slices.IndexFunc(manifests, func(d *declared.Manifest) bool {
		return d.Key.Is(object.Service) && (m.Service == "" || d.Key.Name == m.Service)
	})
	if i < 0 {
		return nil, fmt.Errorf("stage %s has createService, but the app declares no %s; add one, or turn that off",
			stage.Name, strings.TrimSpace("Service "+m.Service))
	}
	return copyFor(manifests[i], stage, func(u *unstructured.Unstructured) {
		original := object.Map(u.Object, "spec")
		for _, port := range object.Maps(original, "ports") {
			delete(port, "nodePort")
		}
		u.Object["spec"] = map[string]any{"ports": original["ports"], "selector": original["selector"]}
		declared.SetField(u, m.LabelValues[stage.Variant], "spec", "selector", m.Label)
	})
}

func (m Maker) labelPods(u *unstructured.Unstructured, variant appspec.Variant) {
	declared.SetField(u, m.LabelValues[variant], "spec", "selector", "matchLabels", m.Label)
	declared.SetField(u, m.LabelValues[variant], "spec", "template", "metadata", "labels", m.Label)
}

// copyFor returns the manifest under a stage's name for it. The copy's key is
// made from its JSON, like every other.
func copyFor(d *declared.Manifest, stage appspec.Stage, edit func(*unstructured.Unstructured)) (*declared.Manifest, error) {
	o, err := d.Edit(func(u *unstructured.Unstructured) error {
		u.SetName(d.Key.Name + "-" + stage.Suffix)
		u.SetFinalizers(nil)
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", object.PruneAnnotation)
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", object.HelmPolicyAnnotation)
		edit(u)
		return nil
	})
	return &declared.Manifest{Object: o, Directives: appspec.Directives{Order: d.Order, Method: d.Method}, At: d.At}, err
}

// checkUnused refuses variant objects that would overwrite the app's own.
func checkUnused(own map[object.Key]*declared.Manifest, stage appspec.Stage, made ...*declared.Manifest) error {
	for _, d := range made {
		if taken, ok := own[d.Key]; ok {
			return taken.At.Errorf("stage %s needs the name of %s for its copy of %s; give the stage another suffix",
				stage.Name, d.Key.Short(), d.At)
		}
	}
	return nil
}

// configFields are the fields of a pod spec that hold a ConfigMap's or Secret's name.
var configFields = map[string]string{
	"configMap": object.ConfigMap.Kind, "configMapRef": object.ConfigMap.Kind, "configMapKeyRef": object.ConfigMap.Kind,
	"secret": object.Secret.Kind, "secretRef": object.Secret.Kind, "secretKeyRef": object.Secret.Kind,
}

// renameConfig replaces each such name below value. The keys that it offers have no namespace.
func renameConfig(value any, rename func(object.Key) string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			renameConfig(item, rename)
		}
	case map[string]any:
		for field, child := range value {
			reference, _ := child.(map[string]any)
			for _, nameField := range []string{"name", "secretName"} {
				if name, ok := reference[nameField].(string); ok && configFields[field] != "" {
					reference[nameField] = rename(object.Key{Kind: configFields[field], Name: name})
				}
			}
			renameConfig(child, rename)
		}
	}
}

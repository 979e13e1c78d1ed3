package mtc

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/object"
)

type planSpec struct {
	Namespaces              []string              `json:"namespaces"`
	IncludedResources       []metav1.GroupKind    `json:"includedResources"`
	LabelSelector           *metav1.LabelSelector `json:"labelSelector"`
	PersistentVolumes       []planVolume          `json:"persistentVolumes"`
	IndirectVolumeMigration bool                  `json:"indirectVolumeMigration"`
	Closed                  bool                  `json:"closed"`
}

type planVolume struct {
	ProposedCapacity  string `json:"proposedCapacity"`
	CapacityConfirmed bool   `json:"capacityConfirmed"`
	PVC               struct {
		reference
		// MTC writes these, and the raw fields below, to describe the source.
		AccessModes  json.RawMessage `json:"accessModes"`
		VolumeMode   json.RawMessage `json:"volumeMode"`
		HasReference json.RawMessage `json:"hasReference"`
		OwnerType    json.RawMessage `json:"ownerType"`
	} `json:"pvc"`
	Selection struct {
		Action       string `json:"action"`
		CopyMethod   string `json:"copyMethod"`
		StorageClass string `json:"storageClass"`
		AccessMode   string `json:"accessMode"`
		Verify       *bool  `json:"verify"`
	} `json:"selection"`
	Name         json.RawMessage `json:"name"`
	Capacity     json.RawMessage `json:"capacity"`
	StorageClass json.RawMessage `json:"storageClass"`
	Supported    json.RawMessage `json:"supported"`
}

func (m *Migration) readPlan(d manifest.Document) error {
	var spec planSpec
	if err := m.decodeSpec(d, &spec); err != nil {
		return err
	}
	switch {
	case spec.Closed:
		return d.Field("spec.closed").Errorf("the MigPlan is closed: remove spec.closed to run it")
	case len(spec.Namespaces) == 0:
		const problem = "the MigPlan names no namespace: list them under spec.namespaces"
		return d.Field("spec").Errorf("%s", strings.Join(append([]string{problem}, m.Unused...), "\nnot used: "))
	}
	m.unused(spec.IndirectVolumeMigration, d, "spec.indirectVolumeMigration", "volumes always go directly")
	for _, entry := range spec.Namespaces {
		from, to, mapped := strings.Cut(entry, ":")
		m.Namespaces = append(m.Namespaces, from)
		if mapped && to != from {
			if m.NamespaceMappings == nil {
				m.NamespaceMappings = map[string]string{}
			}
			m.NamespaceMappings[from] = to
		}
	}
	for _, kind := range spec.IncludedResources {
		m.IncludeResources = append(m.IncludeResources, schema.GroupKind(kind).String())
	}
	if spec.LabelSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(spec.LabelSelector)
		if err != nil {
			return d.Field("spec.labelSelector").Errorf("spec.labelSelector: %w", err)
		}
		m.Selector = selector.String()
	}
	for i, volume := range spec.PersistentVolumes {
		if err := m.readVolume(d, fmt.Sprintf("spec.persistentVolumes.%d", i), volume); err != nil {
			return err
		}
	}
	return nil
}

func (m *Migration) readVolume(d manifest.Document, path string, v planVolume) error {
	name, newName, renamed := strings.Cut(v.PVC.Name, ":")
	if name == "" || v.PVC.Namespace == "" {
		return d.Field(path).Errorf("%s needs pvc.name and pvc.namespace", path)
	}
	choice := v.Selection
	switch choice.Action {
	case "", "copy", "move", "skip":
	default:
		return d.Field(path+".selection.action").Errorf("the action %q is none of copy, move and skip", choice.Action)
	}
	m.unused(renamed && newName != name, d, path+".pvc.name", "the claim keeps its name")
	m.unused(choice.Action == "move", d, path+".selection.action", "the data is copied")
	m.unused(choice.CopyMethod != "" && choice.CopyMethod != "filesystem", d, path+".selection.copyMethod", "rsync copies the files")
	m.unused(choice.Verify != nil && !*choice.Verify, d, path+".selection.verify", "checksums are always compared")

	volume := Volume{
		Claim: object.ClaimKey(v.PVC.Namespace, name), Skip: choice.Action == "skip",
		StorageClass: choice.StorageClass, AccessMode: choice.AccessMode,
	}
	if v.ProposedCapacity != "0" {
		volume.Capacity = v.ProposedCapacity
	}
	m.Volumes = append(m.Volumes, volume)
	return nil
}

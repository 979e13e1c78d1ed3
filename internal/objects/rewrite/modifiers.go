package rewrite

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/input/manifest"
)

const rulesField = "resourceModifierRules"

type modifierFile struct {
	Version string         `json:"version"`
	Rules   []modifierRule `json:"resourceModifierRules"`
}

type modifierRule struct {
	Conditions struct {
		GroupResource     string                `json:"groupResource"`
		ResourceNameRegex string                `json:"resourceNameRegex"`
		Namespaces        []string              `json:"namespaces"`
		LabelSelector     *metav1.LabelSelector `json:"labelSelector"`
		Matches           []modifierOperation   `json:"matches"`
	} `json:"conditions"`
	Patches          []modifierOperation `json:"patches"`
	MergePatches     []patchData         `json:"mergePatches"`
	StrategicPatches []patchData         `json:"strategicPatches"`
}

type modifierOperation struct {
	Operation string          `json:"operation"`
	From      string          `json:"from"`
	Path      string          `json:"path"`
	Value     json.RawMessage `json:"value"`
}

type patchData struct {
	PatchData string `json:"patchData"`
}

// isModifiers reports whether a document is Velero's resource-modifier file, or a ConfigMap that holds one.
func isModifiers(doc manifest.Document) bool {
	return gjson.GetBytes(doc.JSON, rulesField).Exists() ||
		doc.Kind() == "ConfigMap" && strings.Contains(gjson.GetBytes(doc.JSON, "data").Raw, rulesField)
}

// parseModifiers turns resource modifiers into patches.
func parseModifiers(doc manifest.Document) ([]Patch, error) {
	if doc.Kind() == "ConfigMap" {
		data := gjson.GetBytes(doc.JSON, "data.@values").Array()
		if len(data) != 1 {
			return nil, doc.Errorf("a ConfigMap of resource modifiers has exactly one key under data, and this has %d", len(data))
		}
		inner, err := manifest.Parse(doc.File+" (data)", []byte(data[0].Str))
		if err != nil || len(inner) != 1 {
			return nil, errors.Join(err, doc.Errorf("the ConfigMap does not hold one document of resource modifiers"))
		}
		doc = inner[0]
	}
	var file modifierFile
	if err := doc.Decode(&file); err != nil {
		return nil, err
	}
	if file.Version != "v1" {
		return nil, doc.Errorf("resource modifiers of version %q are not known; use v1", file.Version)
	}
	var all []Patch
	for i, rule := range file.Rules {
		place := doc.Field(fmt.Sprintf("%s.%d", rulesField, i))
		patches, err := rule.patches(place.Position.String(), doc.Position.String())
		if err != nil {
			return nil, place.Errorf("%v", err)
		}
		all = append(all, patches...)
	}
	return all, nil
}

func (r modifierRule) patches(name, set string) ([]Patch, error) {
	target, err := r.target()
	if err != nil {
		return nil, err
	}
	var patches []Patch
	if len(r.Patches) > 0 {
		patch := Patch{Name: name, Set: set, Target: target, Form: TextPatch}
		for _, o := range r.Patches {
			if err := o.text().Validate(); err != nil {
				return nil, err
			}
			patch.Operations = append(patch.Operations, o.text())
		}
		patches = append(patches, patch)
	}
	for i, data := range append(r.MergePatches, r.StrategicPatches...) {
		patch := Patch{Name: name, Set: set, Target: target, Form: MergePatch}
		if i >= len(r.MergePatches) {
			patch.Form = StrategicPatch
		}
		if patch.Body, err = yaml.YAMLToJSON([]byte(data.PatchData)); err != nil {
			return nil, fmt.Errorf("patchData: %w", err)
		}
		patches = append(patches, patch)
	}
	if len(patches) == 0 {
		return nil, errors.New("the rule has no patches, mergePatches or strategicPatches")
	}
	return patches, nil
}

func (r modifierRule) target() (target Target, err error) {
	c := r.Conditions
	if c.GroupResource == "" {
		return target, errors.New("conditions.groupResource is missing; give one such as deployments.apps")
	}
	target = Target{Resource: c.GroupResource, Namespace: oneOf(c.Namespaces...)}
	if target.Name, err = regexp.Compile(c.ResourceNameRegex); err != nil {
		return target, fmt.Errorf("resourceNameRegex: %w", err)
	}
	if c.LabelSelector != nil {
		if target.Labels, err = metav1.LabelSelectorAsSelector(c.LabelSelector); err != nil {
			return target, fmt.Errorf("labelSelector: %w", err)
		}
	}
	for _, match := range c.Matches {
		target.Tests = append(target.Tests, match.text())
	}
	return target, nil
}

// text gives the operation's value as Velero reads it, which is as a string even without quotes.
func (o modifierOperation) text() TextOperation {
	value := string(o.Value)
	_ = json.Unmarshal(o.Value, &value) // What is no string stays as it was written.
	return TextOperation{Op: o.Operation, From: o.From, Path: o.Path, Value: value}
}

// Package rancher turns the files of Rancher's backup operator into davit's types.
package rancher

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/model/report"
)

// The kinds of Rancher's backup operator that davit reads.
var (
	ResourceSetKind = schema.GroupKind{Group: "resources.cattle.io", Kind: "ResourceSet"}
	BackupKind      = schema.GroupKind{Group: ResourceSetKind.Group, Kind: "Backup"}
)

// resourceSet has the fields of davit's kind, but no spec around them.
type resourceSet struct {
	metav1.TypeMeta      `json:",inline"`
	Metadata             metav1.ObjectMeta           `json:"metadata"`
	ResourceSelectors    []v1alpha1.ResourceSelector `json:"resourceSelectors"`
	SubResourceSet       string                      `json:"subResourceSet"`
	ControllerReferences []struct {
		v1alpha1.ControllerReference `json:",inline"`
		// Replicas is only a note that Rancher makes during a restore.
		Replicas int32 `json:"replicas"`
	} `json:"controllerReferences"`
}

// ResourceSet returns the set of davit's that picks just what a set of
// Rancher's does, and warnings about what its author may not have meant.
func ResourceSet(doc manifest.Document) (v1alpha1.ResourceSet, report.Findings, error) {
	var theirs resourceSet
	warnings, err := decode(doc, &theirs)
	if err != nil {
		return v1alpha1.ResourceSet{}, nil, err
	}
	if string(doc.Field("spec").JSON) != "null" {
		return v1alpha1.ResourceSet{}, nil, doc.Field("spec").Errorf(
			"Rancher's ResourceSet has no spec; move its fields to the top level, or use apiVersion %s", v1alpha1.GroupVersion)
	}
	ours := v1alpha1.ResourceSet{ObjectMeta: theirs.Metadata, Spec: v1alpha1.ResourceSetSpec{SubResourceSet: theirs.SubResourceSet}}
	for i, selector := range theirs.ResourceSelectors {
		notes, err := translate(&selector, doc.Field(fmt.Sprint("resourceSelectors.", i)).Position)
		if err != nil {
			return ours, nil, err
		}
		ours.Spec.ResourceSelectors = append(ours.Spec.ResourceSelectors, selector)
		warnings = append(warnings, notes...)
	}
	for _, reference := range theirs.ControllerReferences {
		ours.Spec.ControllerReferences = append(ours.Spec.ControllerReferences, reference.ControllerReference)
	}
	return ours, warnings, nil
}

// Selector reads one item of a bare list of selectors, as Rancher's chart keeps them.
func Selector(doc manifest.Document) (v1alpha1.ResourceSelector, report.Findings, error) {
	var selector v1alpha1.ResourceSelector
	warnings, err := decode(doc, &selector)
	if err != nil {
		return selector, nil, err
	}
	notes, err := translate(&selector, doc.Position)
	return selector, append(warnings, notes...), err
}

// translate spells out the two cases in which Rancher reads a selector
// differently from davit.
func translate(s *v1alpha1.ResourceSelector, at manifest.Position) (warnings report.Findings, err error) {
	if s.APIVersion == "" {
		return nil, at.Errorf("the selector has no apiVersion; give one, such as v1 or apps/v1")
	}
	if len(s.ExcludeKinds) > 0 && s.KindsRegexp == "" {
		s.ExcludeKinds = nil
		warnings = append(warnings, report.RancherSetting.Newf(`%s: by Rancher's rules excludeKinds does nothing without kindsRegexp; add kindsRegexp: "."`, at))
	}
	if len(s.ResourceNames) > 0 && s.ExcludeResourceNameRegexp != "" && s.ResourceNameRegexp == "" {
		s.ResourceNameRegexp = "."
		warnings = append(warnings, report.RancherSetting.Newf("%s: by Rancher's rules this selector picks every name that is not excluded, "+
			"beside resourceNames; remove excludeResourceNameRegexp to pick those alone", at))
	}
	return warnings, nil
}

// decode warns of unknown fields, which Rancher's API would drop.
func decode(doc manifest.Document, into any) (warnings report.Findings, err error) {
	unknown, err := doc.DecodeLenient(into)
	for _, field := range unknown {
		warnings = append(warnings, report.RancherSetting.Newf("%v", field))
	}
	return warnings, err
}

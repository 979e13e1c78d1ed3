package cascade

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

type kinds = []schema.GroupKind

var widget, template = schema.GroupKind{Group: "example.com", Kind: "Widget"}, schema.GroupKind{Kind: "PodTemplate"}

func deletion(kind schema.GroupKind, dependents, unlisted kinds) *plan.Step {
	s := &plan.Step{Key: object.NewKey(kind, true, "a", "shop"), Action: report.Delete}
	s.Live = &object.Object{Key: s.Key, UID: "a"}
	for _, kind := range dependents {
		s.Dependents = append(s.Dependents, &object.Object{Key: object.NewKey(kind, true, "b", "shop"), Owners: []metav1.OwnerReference{{UID: "a"}}})
	}
	for _, kind := range unlisted {
		s.Unlisted = append(s.Unlisted, object.Resource{Group: kind.Group, Kind: kind.Kind})
	}
	return s
}

func TestSpareWarnsOnlyOfWhatAnOperatorMayHaveMade(t *testing.T) {
	for name, c := range map[string]struct {
		step *plan.Step
		want report.Code
	}{
		"an admin's Deployment":      {deletion(object.Deployment, nil, kinds{template}), ""},
		"an admin's custom resource": {deletion(widget, nil, kinds{template}), ""},
		"a Deployment":               {deletion(object.Deployment, nil, kinds{widget}), report.BeyondRights},
		"a custom resource":          {deletion(widget, nil, kinds{object.Deployment}), report.DependentsLeft},
		"the owner of one":           {deletion(object.ConfigMap, kinds{widget}, kinds{object.Deployment}), report.DependentsLeft},
	} {
		Spare(c.step)
		var got report.Code
		for _, f := range c.step.Findings {
			got += f.Code
		}
		if got != c.want || !c.step.Orphan || !c.step.OneByOne {
			t.Errorf("%s: got %+v", name, c.step)
		}
	}
}

func TestChoose(t *testing.T) {
	for name, c := range map[string]struct {
		kind                              schema.GroupKind
		dependents, unlisted, undeletable kinds
		want                              Method
	}{
		"all is listed":                 {kind: object.Deployment, want: Collector},
		"only records are not":          {kind: object.Deployment, unlisted: kinds{object.ReplicaSet, object.Lease, object.Node}, want: Collector},
		"a custom kind is not":          {kind: object.Deployment, unlisted: kinds{widget}, want: OneByOne},
		"Secrets are not":               {kind: object.ConfigMap, unlisted: kinds{object.Secret}, want: OneByOne},
		"an admin's ConfigMap":          {kind: object.ConfigMap, unlisted: kinds{template}, want: OneByOne},
		"an admin's Service":            {kind: object.Service, unlisted: kinds{template}, want: Collector},
		"a Service, and a custom kind":  {kind: object.Service, unlisted: kinds{template, widget}, want: OneByOne},
		"a Namespace":                   {kind: object.Namespace, unlisted: kinds{widget}, want: Collector},
		"its pods cannot be seen":       {kind: object.Job, unlisted: kinds{object.Pod}, want: None},
		"its pods cannot be ended":      {kind: object.Deployment, unlisted: kinds{widget}, undeletable: kinds{object.ReplicaSet}, want: None},
		"a dependent cannot be deleted": {kind: object.ConfigMap, dependents: kinds{widget}, unlisted: kinds{object.Secret}, undeletable: kinds{widget}, want: None},
		"nor can a dependent's":         {kind: widget, dependents: kinds{object.Job}, unlisted: kinds{object.Secret}, undeletable: kinds{object.Pod}, want: None},
	} {
		if got := Choose(deletion(c.kind, c.dependents, c.unlisted), Undeletable{"shop": c.undeletable}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestOnlyWhatAnEarlyPodOwnsIsDeletedOneByOne(t *testing.T) {
	spared := deletion(object.Pod, kinds{object.ConfigMap}, nil)
	spared.Orphan = true
	for name, c := range map[string]struct {
		step *plan.Step
		want bool
	}{
		"a pod that owns something":     {deletion(object.Pod, kinds{object.ConfigMap}, nil), true},
		"a pod that owns nothing":       {deletion(object.Pod, nil, nil), false},
		"a pod whose dependents remain": {spared, false},
	} {
		if OrphanAhead([]*plan.Step{c.step}, []*object.Object{c.step.Live}); c.step.OneByOne != c.want {
			t.Errorf("%s: got %+v", name, c.step)
		}
	}
}

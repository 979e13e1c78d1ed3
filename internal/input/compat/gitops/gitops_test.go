package gitops

import (
	"reflect"
	"strings"
	"testing"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
)

func TestAnnotationsBecomeHooks(t *testing.T) {
	type annotations = map[string]string
	type at = []appspec.Point
	for _, test := range []struct {
		annotations annotations
		want        *appspec.Hook
	}{
		{annotations{helmWeight: "1"}, nil},
		{annotations{helmHook: "test"}, &appspec.Hook{DeleteBefore: true}},
		{annotations{argoHook: "Skip", helmHook: "pre-install"}, &appspec.Hook{DeleteBefore: true, AwaitsReady: true, OutlastsPoint: true}},
		{
			annotations{helmHook: "Pre-Install, post-delete,pre-rollback", helmDelete: "hook-succeeded"},
			&appspec.Hook{Points: at{appspec.PreInstall, appspec.PostDelete}, DeleteSucceeded: true},
		},
		{
			annotations{argoHook: "PostSync", argoDelete: "HookFailed", helmDelete: "before-hook-creation"},
			&appspec.Hook{Points: at{appspec.PostInstall, appspec.PostUpgrade}, AwaitsReady: true, OutlastsPoint: true, DeleteBefore: true, DeleteFailed: true},
		},
	} {
		if got, err := Hook(test.annotations); err != nil || !reflect.DeepEqual(got, test.want) {
			t.Errorf("%v: got %+v, %v", test.annotations, got, err)
		}
	}
	if _, err := Hook(annotations{helmHook: "pre-instal"}); err == nil || !strings.Contains(err.Error(), `"pre-install"`) {
		t.Errorf("a misspelt hook gives %v", err)
	}
}

func TestMarksKeepAnObjectInTheirOwnWay(t *testing.T) {
	for metadata, want := range map[string][2]bool{
		`"annotations":{"argocd.argoproj.io/sync-options":"Validate=false, Prune=false"}`: {true, false},
		`"annotations":{"argocd.argoproj.io/sync-options":"Delete=false,Prune=confirm"}`:  {false, true},
		`"labels":{"kustomize.toolkit.fluxcd.io/prune":"disabled"}`:                       {true, true},
		`"annotations":{"kustomize.toolkit.fluxcd.io/reconcile":"Disabled"}`:              {true, true},
		`"annotations":{"kustomize.toolkit.fluxcd.io/prune":"enabled"}`:                   {false, false},
	} {
		o, err := object.Parse([]byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a",` + metadata + `}}`))
		if err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{KeptBy(o, Prune) != "", KeptBy(o, Delete) != ""}; got != want {
			t.Errorf("%s: kept from a prune and a deletion: %v", metadata, got)
		}
	}
}

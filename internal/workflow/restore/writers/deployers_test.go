package writers

import (
	"fmt"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/plan"
)

func TestADeployerIsWrittenAfterItsWorkloadsThatWaitForData(t *testing.T) {
	const kustomize, helm = "kustomize.toolkit.fluxcd.io", "helm.toolkit.fluxcd.io"
	var desired []plan.Desired
	add := func(group, kind, name, tool, deployer string) object.Key {
		o, err := object.Parse(fmt.Appendf(nil, `{"apiVersion": "%s/v1", "kind": %q, "metadata": {"namespace": "n", "name": %q,
			"labels": {"%s/namespace": "n", "%[4]s/name": %[5]q}}}`, group, kind, name, tool, deployer))
		if err != nil {
			t.Fatal(err)
		}
		desired = append(desired, plan.Desired{Object: o})
		return o.Key
	}
	root, release := add(kustomize, "Kustomization", "root", kustomize, "root"), add(helm, "HelmRelease", "db", kustomize, "root")
	db := add("apps", "StatefulSet", "db", helm, "db")
	add(helm, "HelmRelease", "web", kustomize, "root")
	add("apps", "Deployment", "web", helm, "web")

	OrderDeployers(desired, []plan.Task{{Before: []object.Key{db}}})
	want := map[object.Key][]object.Key{root: {release}, release: {db}}
	for _, d := range desired {
		if key := d.Object.Key; !slices.Equal(d.Needs, want[key]) {
			t.Errorf("%s needs %v, want %v", key.Short(), d.Needs, want[key])
		}
	}
}

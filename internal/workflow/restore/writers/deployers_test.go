package writers

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/claims"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

// underFlux returns a draft that maps the namespace, in which a claim's workload has a HelmRelease and that a Kustomization.
func underFlux(t *testing.T) (*draft.Draft, *claims.Claim) {
	t.Helper()
	labels := func(tool, name string) string {
		return fmt.Sprintf("labels: {%s.toolkit.fluxcd.io/namespace: shop, %[1]s.toolkit.fluxcd.io/name: %s}", tool, name)
	}
	flux := func(tool, kind, name string) string {
		return fmt.Sprintf("{apiVersion: %s.toolkit.fluxcd.io/v1, kind: %s, metadata: {namespace: shop, name: %s, %s}}",
			tool, kind, name, labels("kustomize", "root"))
	}
	var route draft.Route
	route.Mappings.NamespaceMappings = map[string]string{"shop": "copy"}
	d := restoretest.Draft(t, route, flux("kustomize", "Kustomization", "root"), restoretest.Claim("data", "", ""),
		flux("helm", "HelmRelease", "db-release"), restoretest.Workload("Deployment", "db", labels("helm", "db-release"), "data"),
		flux("helm", "HelmRelease", "web-release"), restoretest.Workload("Deployment", "web", labels("helm", "web-release")))
	return d, &claims.Claim{Item: d.Item(object.ClaimKey("copy", "data"))}
}

func TestADeployerIsWrittenAfterItsWorkloadsThatWaitForData(t *testing.T) {
	d, claim := underFlux(t)
	claim.Data = new(archive.Volume)
	OrderDeployers(d, []plan.Task{claims.Groups(d, claims.List{claim})[0].Task(nil)})
	want := map[string]string{"root": "db-release", "db-release": "db"}
	for _, it := range d.Items {
		if got := restoretest.Names(it.Needs); got != want[it.Key.Name] {
			t.Errorf("%s needs %q, want %q", it.Key.Short(), got, want[it.Key.Name])
		}
	}
}

func TestADeployerIsHeldWithItsWorkloadThatLacksData(t *testing.T) {
	d, claim := underFlux(t)
	claim.Lack = claims.LackHolds
	steps := map[object.Key]*plan.Step{}
	for _, it := range d.Items {
		steps[it.Key] = &plan.Step{Action: report.Create}
	}
	claims.HoldUsers(d, claims.List{claim}, func(key object.Key) *plan.Step { return steps[key] }, nil)
	held := map[string]bool{"root": true, "db-release": true, "db": true}
	for key, s := range steps {
		if (s.Action == report.Hold) != held[key.Name] {
			t.Errorf("%s has the action %s", key.Short(), s.Action)
		}
	}
}

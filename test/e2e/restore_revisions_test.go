package e2e

import (
	"fmt"
	"testing"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/test/lab/labtest"
)

// heldWorkload runs three pods of the image old.example/app:1, as a kind with more in its spec.
func heldWorkload(kind, name, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {replicas: 3, %s, selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: "old.example/app:1"}]}}}}`, kind, name, spec)
}

// awaitImages waits until an app's pods have these images, in the order of the images' names.
func (p *trip) awaitImages(c *labtest.Cluster, app string, want ...string) {
	p.t.Helper()
	labtest.Eventually(p.t, func() error {
		got := p.kubectl(c, "get pods -l app="+app+" --sort-by=.spec.containers[0].image -o=jsonpath={..containers[0].image}")
		if "["+got+"]" != fmt.Sprint(want) {
			return fmt.Errorf("the pods of %s run %s, want %s", app, got, want)
		}
		return nil
	})
}

func TestPodsComeBackOnTheRevisionsThatTheyRan(t *testing.T) {
	p := objectTrip(t)
	const one, two = "old.example/app:1", "old.example/app:2"
	p.source(heldWorkload("StatefulSet", "parted", "podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 2}}"),
		heldWorkload("StatefulSet", "manual", "podManagementPolicy: Parallel, updateStrategy: {type: OnDelete}"),
		heldWorkload("Deployment", "paused", "paused: false"), heldWorkload("Deployment", "canary", "paused: false"))
	for _, app := range []string{"parted", "manual", "paused", "canary"} {
		p.awaitImages(p.from, app, one, one, one)
	}
	p.kubectl(p.from, "rollout pause deployment/paused")
	p.kubectl(p.from, "set image statefulset/parted statefulset/manual deployment/paused deployment/canary app="+two)
	p.kubectl(p.from, "wait --for=jsonpath={.status.observedGeneration}=2 --timeout=3m statefulset/parted statefulset/manual")
	p.kubectl(p.from, "delete pod parted-2 manual-2 --ignore-not-found --wait=false")
	running := map[string][]string{"parted": {one, one, two}, "manual": {one, one, two}, "paused": {one, one, one}, "canary": {one, one, one, two}}
	for app, images := range running {
		p.awaitImages(p.from, app, images...)
	}
	p.kubectl(p.from, "wait --for=jsonpath={.status.replicas}=4 --timeout=3m deployment/canary")
	p.kubectl(p.from, "rollout pause deployment/canary")
	p.backUp()

	p.restore("--dry-run", "--exclude-resources=controllerrevisions").wantCode(3).wantFinding(report.RevisionLost, report.Gap)
	const mapping = "--image-mappings=old.example=new.example"
	p.restore(mapping).wantQuiet()
	for app, images := range running {
		for i, image := range images {
			images[i] = "new" + image[len("old"):]
		}
		p.awaitImages(p.to, app, images...)
	}
	p.want("pod/parted-2", "spec.containers.0.image", "new.example/app:2")
	p.want("deployment/paused", "spec.paused", "true", "spec.template.spec.containers.0.image", "new.example/app:2", `metadata.annotations.davit\.dev/prelude`, "")
	p.want("statefulset/parted", "spec.updateStrategy.rollingUpdate.partition", "2")
	p.wantNoWrites(mapping).wantQuiet()

	p.kubectl(p.to, "rollout resume deployment/paused")
	p.kubectl(p.to, "wait --for=jsonpath={.status.replicas}=4 --timeout=3m deployment/paused")
	p.restore(mapping, "--existing-resource-policy=update", "--dry-run").wantCode(3).wantFinding(report.RevisionLost, report.Gap)
}

func TestAStoppedStatefulSetKeepsWhatItsPartitionHeldBack(t *testing.T) {
	c := labtest.APIServer(t)
	p := newTrip(t, c, c)
	const one, two = "old.example/app:1", "old.example/app:2"
	p.source(heldWorkload("StatefulSet", "parted", "podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {partition: 3}}"), configMap("settings", ""))
	p.awaitImages(c, "parted", one, one, one)
	p.kubectl(c, "set image statefulset/parted app="+two)
	p.kubectl(c, "set env statefulset/parted LIMIT=<1>")
	p.kubectl(c, "label pods --all before=true")
	p.backUp("--resource-set", p.file(`{apiVersion: davit.dev/v1alpha1, kind: ResourceSet, metadata: {name: all}, spec: {
  resourceSelectors: [{apiVersion: v1, kinds: [ConfigMap]}],
  controllerReferences: [{apiVersion: apps/v1, resource: statefulsets, namespace: NS, name: parted}]}}`))
	p.kubectl(c, "delete configmap/settings")

	p.restore().wantQuiet()
	p.awaitImages(c, "parted,!before", one, one, one)
	p.want("statefulset/parted", "spec.template.spec.containers.0.image", two, "spec.template.spec.containers.0.env.0.value", "<1>", `metadata.annotations.davit\.dev/stopped`, "")
}

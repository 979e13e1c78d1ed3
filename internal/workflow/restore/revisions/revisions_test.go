package revisions

import (
	"strings"
	"testing"

	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestAWorkloadComesBackOnTheRevisionThatItsPodsRan(t *testing.T) {
	const owned = "namespace: shop, ownerReferences: [{apiVersion: apps/v1, kind: KIND, name: app, uid: u, controller: true}]"
	template := func(image string) string {
		return "template: {spec: {containers: [{name: app, image: " + image + "}]}}"
	}
	workload := func(kind, spec, status string) string {
		return "{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: app, namespace: shop, uid: u, annotations: {" + revisionAnnotation +
			": '1'}}, spec: {replicas: 2, " + template("new") + ", " + spec + "}, status: {replicas: 2, " + status + "}}"
	}
	var (
		paused      = workload("Deployment", "paused: true", "")
		partitioned = workload("StatefulSet", "updateStrategy: {rollingUpdate: {partition: 1}}", "currentRevision: app-1, updateRevision: app-2")
		onDelete    = workload("StatefulSet", "updateStrategy: {type: OnDelete}", "updateRevision: app-2")
		set         = "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: app-1, " + owned + "}, spec: {replicas: 2, " + template("old") + "}}"
		revision    = "{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: app-1, " + owned + "}, data: {spec: {" + template("old") + "}}}"
		pod         = "{apiVersion: v1, kind: Pod, metadata: {name: app-0, " + owned + "}, " + restoretest.PodSpec() + "}"
	)
	const lost = "gap revision-lost"
	for name, c := range map[string]struct{ workload, controlled, prelude, first, said string }{
		"running":                       {workload: workload("Deployment", "", ""), controlled: set},
		"paused":                        {workload: paused, controlled: set, prelude: "old"},
		"paused, without ReplicaSets":   {workload: paused, said: lost},
		"partitioned":                   {workload: partitioned, controlled: revision, prelude: "old"},
		"partitioned, without revision": {workload: partitioned, said: lost},
		"OnDelete":                      {workload: onDelete, controlled: pod, first: "app-0"},
		"OnDelete, without pods":        {workload: onDelete, said: lost},
	} {
		key := restoretest.Object(t, c.workload).Key
		d := restoretest.Draft(t, draft.Route{}, c.workload, strings.ReplaceAll(c.controlled, "KIND", key.Kind))
		if err := Keep(d, Target{Live: restoretest.Live(t)}, true); err != nil {
			t.Fatal(err)
		}
		it, prelude := d.Item(key), ""
		if it.Prelude != nil {
			prelude = it.Prelude.Get("spec.template.spec.containers.0.image").Str
		}
		if prelude != c.prelude || restoretest.Names(it.Needs) != c.first || restoretest.Said(it.IfCreated) != c.said {
			t.Errorf("%s: got the prelude %q, after %q, and %q", name, prelude, restoretest.Names(it.Needs), restoretest.Said(it.IfCreated))
		}
	}
}

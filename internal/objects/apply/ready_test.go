package apply_test

import (
	"testing"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/apply"
)

func TestAPausedDeploymentIsReadyWithItsPods(t *testing.T) {
	for status, want := range map[string]bool{
		"observedGeneration: 2, availableReplicas: 3": true,
		"observedGeneration: 2, availableReplicas: 2": false,
		"observedGeneration: 1, availableReplicas: 3": false,
	} {
		text := "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, generation: 2}, spec: {paused: true, replicas: 3}, status: {" + status + "}}"
		if health := apply.HealthOf(must(object.Parse(must(yaml.YAMLToJSON([]byte(text)))))); health.Ready() != want {
			t.Errorf("with %s it is %+v", status, health)
		}
	}
}

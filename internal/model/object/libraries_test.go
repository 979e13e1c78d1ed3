package object

import (
	"encoding/json"
	"testing"

	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"
)

const sampleDeployment = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","namespace":"shop","uid":"0b5c",
"resourceVersion":"81","labels":{"app":"web","tier":"front"},"annotations":{"deployment.kubernetes.io/revision":"3"}},
"spec":{"replicas":2,"selector":{"matchLabels":{"app":"web"}},"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[
{"name":"web","image":"registry.example/web:1.2","args":["--port","8080"],"ports":[{"containerPort":8080,"protocol":"TCP"}],
"env":[{"name":"DB","valueFrom":{"secretKeyRef":{"name":"db","key":"url"}}}],"resources":{"limits":{"cpu":"1","memory":"256Mi"}},
"volumeMounts":[{"name":"data","mountPath":"/data"}]}],"volumes":[{"name":"data","persistentVolumeClaim":{"claimName":"data"}}]}}},
"status":{"observedGeneration":3,"replicas":2,"conditions":[{"type":"Available","status":"True","reason":"MinimumReplicasAvailable"}]}}`

// BenchmarkReadField is what pays for gjson: each relation reads a field of each object.
func BenchmarkReadField(b *testing.B) {
	raw := []byte(sampleDeployment)
	b.Run("gjson", func(b *testing.B) {
		for b.Loop() {
			gjson.GetBytes(raw, "spec.template.spec.volumes")
		}
	})
	b.Run("standard", func(b *testing.B) {
		for b.Loop() {
			var o struct {
				Spec struct {
					Template struct {
						Spec struct{ Volumes json.RawMessage }
					}
				}
			}
			if err := json.Unmarshal(raw, &o); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkYAML is what pays for calling yaml/v2 directly: an export writes every object.
func BenchmarkYAML(b *testing.B) {
	var fields map[string]any
	if err := json.Unmarshal([]byte(sampleDeployment), &fields); err != nil {
		b.Fatal(err)
	}
	for name, write := range map[string]func() ([]byte, error){
		"direct":       func() ([]byte, error) { return YAML(fields) },
		"through JSON": func() ([]byte, error) { return yaml.Marshal(fields) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := write(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

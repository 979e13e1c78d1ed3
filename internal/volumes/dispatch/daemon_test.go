package dispatch

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhichNodesRunADaemon(t *testing.T) {
	node := parse[corev1.Node](t, `{metadata: {labels: {disk: ssd}}, spec: {taints: [{key: own, effect: NoSchedule}, {key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}}`)
	const tolerant = "tolerations: [{key: own, operator: Exists}], "
	affinity := func(operator string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: " + operator + ", values: [ssd]}]}]}}}"
	}
	for spec, want := range map[string]bool{
		"": false, tolerant: true, tolerant + "nodeSelector: {disk: hdd}": false, tolerant + affinity("In"): true, tolerant + affinity("NotIn"): false,
	} {
		if got := RunsDaemon(node, parse[corev1.PodSpec](t, "{"+spec+"}")); got != want {
			t.Errorf("%s: got %t", spec, got)
		}
	}
}

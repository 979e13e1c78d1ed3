package dispatch

import (
	"cmp"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// PinTo has a pod scheduled on one node, as a DaemonSet does.
func PinTo(spec *corev1.PodSpec, node string) {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeNamed(corev1.NodeSelectorOpIn, node)},
	}}
}

// RunsDaemon reports whether a DaemonSet with this template has a pod on a node.
func RunsDaemon(node *corev1.Node, spec *corev1.PodSpec) bool {
	repels := func(taint *corev1.Taint) bool {
		// A DaemonSet's pods are given tolerations of the node's own conditions.
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	const withComparisons = true
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, spec.Tolerations, repels, withComparisons)
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec}).Match(node) // A malformed term matches no node.
	return matches && !repelled
}

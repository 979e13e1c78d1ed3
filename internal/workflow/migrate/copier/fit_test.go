package copier

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestMoversAreSeatedTogether(t *testing.T) {
	nodes := freeNodes{{"a", 500, 1 << 30}, {"b", 500, 1 << 30}}
	for name, c := range map[string]struct {
		nodes freeNodes
		on    []string
		fits  bool
	}{
		"one on each":           {nodes, []string{"", ""}, true},
		"one too many":          {nodes, []string{"", "", ""}, false},
		"two beside one pod":    {nodes, []string{"b", "b"}, false},
		"nodes that are hidden": {nil, []string{"b", "b"}, true},
	} {
		var movers []*corev1.Pod
		for _, node := range c.on {
			movers = append(movers,
				&corev1.Pod{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: defaultSizes[0]}}}})
		}
		if err := c.nodes.seat(movers); (err == nil) != c.fits {
			t.Errorf("%s: %v", name, err)
		}
	}
}

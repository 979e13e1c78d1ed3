package dispatch

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestASnapshotsCopyIsMadeWhereItsVolumeIs(t *testing.T) {
	t.Parallel()
	const zone, host = "topology.ebs.csi.aws.com/zone", "topology.topolvm.io/node"
	// key is that of the volume's node affinity. With "?", the account cannot read the volume.
	for name, test := range map[string]struct {
		key           string
		inUse, atOnce bool
		want          string
	}{
		"a zone":                   {key: zone, inUse: true, want: "n1: must be in [here], tolerates 'gpu'"},
		"a zone that may be empty": {key: zone, want: ": prefers [here], tolerates 'gpu'"},
		"a node":                   {key: host, want: ": must be in [here], tolerates ''"},
		"anywhere":                 {inUse: true, want: ": anywhere, tolerates 'gpu'"},
		"by its pod":               {key: "?", inUse: true, want: "n1: must be in [n1], tolerates ''"},
		"by its first pod":         {key: "?", want: ": prefers [n0], tolerates 'gpu'"},
		"bound at once":            {key: host, inUse: true, atOnce: true, want: "n1: anywhere, tolerates ''"},
	} {
		var claim corev1.PersistentVolumeClaim
		var pod corev1.Pod
		volume := &corev1.PersistentVolume{}
		decode := func(text string, into any) {
			if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
				t.Fatal(err)
			}
		}
		decode("metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n0}}", &claim)
		decode(`{status: {phase: Succeeded}, spec: {nodeName: n1, tolerations: [{key: gpu}],
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`, &pod)
		if test.inUse {
			pod.Status.Phase = corev1.PodRunning
		}
		if test.key == "?" {
			volume = nil
		} else if test.key != "" {
			decode("spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: "+test.key+", values: [here]}]}]}}}", volume)
		}
		origin := NewMovers(nil, Settings{}).NewSite("shop").With([]*corev1.Pod{&pod}).OriginOf(&claim, volume)
		p := origin.PlaceCopy(test.atOnce)
		if got := fmt.Sprintf("%s: %s, tolerates '%s'", origin.Node, describeNodes(p.affinity.NodeAffinity), p.tolerations[0].Key); got != test.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func describeNodes(nodes *corev1.NodeAffinity) string {
	values := func(term corev1.NodeSelectorTerm) string {
		return fmt.Sprint(append(term.MatchExpressions, term.MatchFields...)[0].Values)
	}
	switch {
	case nodes == nil:
		return "anywhere"
	case nodes.RequiredDuringSchedulingIgnoredDuringExecution != nil:
		return "must be in " + values(nodes.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0])
	}
	return "prefers " + values(nodes.PreferredDuringSchedulingIgnoredDuringExecution[0].Preference)
}

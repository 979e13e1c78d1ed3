package dispatch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
)

// Origin is what is known of where a claim's volume is. Its snapshots may be of use only there.
type Origin struct {
	// Node is that of a pod which uses it.
	Node string

	tolerations []corev1.Toleration
	terms       []corev1.NodeSelectorTerm
	// certain is false where the terms may hold no node any more, although a snapshot is of use elsewhere.
	certain bool
}

// OriginOf goes by the claim's volume, or if that is nil by its pods.
func (s *Site) OriginOf(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (o Origin) {
	for _, u := range s.Consumers.Users(claim.Name) {
		if o.tolerations = append(o.tolerations, u.Spec.Tolerations...); u.Active() {
			o.Node = u.Spec.NodeName
		}
	}
	first := claim.Annotations[storagehelpers.AnnSelectedNode]
	switch {
	case volume != nil && volume.Spec.NodeAffinity != nil && volume.Spec.NodeAffinity.Required != nil:
		o.terms = volume.Spec.NodeAffinity.Required.NodeSelectorTerms
		o.certain = o.Node != "" || !isZonal(o.terms)
	case volume != nil:
		o.Node = "" // Every node can use it.
	case o.Node != "":
		o.terms, o.certain = []corev1.NodeSelectorTerm{nodeNamed(corev1.NodeSelectorOpIn, o.Node)}, true
	case first != "":
		o.terms = []corev1.NodeSelectorTerm{nodeNamed(corev1.NodeSelectorOpIn, first)}
	}
	if o.certain && !isZonal(o.terms) { // No other node may do, even if this one was cordoned or tainted since.
		o.tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	return o
}

// isZonal goes by the names of the keys, which each driver chooses.
func isZonal(terms []corev1.NodeSelectorTerm) bool {
	return !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return !strings.Contains(r.Key, "zone") && !strings.Contains(r.Key, "region")
		})
	})
}

// PlaceCopy places the mover of a volume that is made from a snapshot. One
// that is bound at once has its place before that, and the mover only follows it.
func (o Origin) PlaceCopy(boundAtOnce bool) Placement {
	p := Placement{tolerations: o.tolerations}
	if boundAtOnce || len(o.terms) == 0 {
		return p
	}
	nodes := &corev1.NodeAffinity{}
	if p.affinity.NodeAffinity = nodes; o.certain {
		nodes.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: o.terms}
		return p
	}
	for _, term := range o.terms {
		nodes.PreferredDuringSchedulingIgnoredDuringExecution = append(nodes.PreferredDuringSchedulingIgnoredDuringExecution,
			corev1.PreferredSchedulingTerm{Weight: 100, Preference: term})
	}
	return p
}

package dispatch

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/usage"
)

// ErrExclusive means that a claim admits one pod, and has one.
var ErrExclusive = errors.New("it is ReadWriteOncePod and in use")

// Placement says where a mover may run. The zero value is anywhere.
type Placement struct {
	// Node is set where the mover must run beside a pod.
	Node string

	selector    map[string]string
	affinity    corev1.Affinity
	tolerations []corev1.Toleration
	scheduler   string
	// spread holds the labels by which movers avoid each other as their pods would.
	spread []string
}

// Placement puts a mover on the node where its claims are in use. Where they
// are not, it leaves the scheduler to follow the volumes.
func (s *Site) Placement(claims ...string) (Placement, error) {
	var p Placement
	for _, name := range claims {
		claim, users := s.claims[name], s.Consumers.Users(name)
		for _, u := range users {
			p.tolerations = append(p.tolerations, u.Spec.Tolerations...)
		}
		if claim == nil || len(users) == 0 || !users[0].Active() {
			continue
		}
		u, modes := users[0], claim.Spec.AccessModes
		shared := usage.Shared(modes)
		switch {
		case slices.Contains(modes, corev1.ReadWriteOncePod):
			return p, fmt.Errorf("no mover can mount claim %s: %w by pod %s", name, ErrExclusive, u.Name)
		case p.Node == "":
			p.Node = u.Spec.NodeName
		case p.Node != u.Spec.NodeName && !shared:
			return p, fmt.Errorf("no one mover can mount claims that are in use on nodes %s and %s", p.Node, u.Spec.NodeName)
		}
	}
	return p, nil
}

// PlaceLike has a mover scheduled where a pod could be, so that volumes which
// wait for their first consumer are made there. pod may be nil.
func PlaceLike(pod *corev1.PodSpec) Placement {
	if pod == nil {
		return Placement{}
	}
	pod = pod.DeepCopy()
	p := Placement{selector: pod.NodeSelector, tolerations: pod.Tolerations, scheduler: pod.SchedulerName}
	if pod.Affinity != nil {
		p.affinity = *pod.Affinity
	}
	if pod.NodeName != "" {
		// Only a pod that passes through the scheduler gets its volumes bound.
		p.affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeNamed(corev1.NodeSelectorOpIn, pod.NodeName)},
		}}
	}
	if together := p.affinity.PodAffinity; together != nil {
		// Those pods may be waiting for this very restore.
		for _, term := range together.RequiredDuringSchedulingIgnoredDuringExecution {
			together.PreferredDuringSchedulingIgnoredDuringExecution = append(together.PreferredDuringSchedulingIgnoredDuringExecution,
				strongly(term))
		}
		together.RequiredDuringSchedulingIgnoredDuringExecution = nil
	}
	if apart := p.affinity.PodAntiAffinity; apart != nil {
		// Replicas that must run apart need their volumes apart, but movers lack their labels.
		for _, term := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
			label := fmt.Sprintf("%sapart-%.6x", object.Prefix, sha256.Sum256([]byte(term.String())))
			p.spread = append(p.spread, label)
			apart.PreferredDuringSchedulingIgnoredDuringExecution = append(apart.PreferredDuringSchedulingIgnoredDuringExecution,
				strongly(corev1.PodAffinityTerm{
					TopologyKey: term.TopologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: "true"}},
				}))
		}
	}
	return p
}

func strongly(term corev1.PodAffinityTerm) corev1.WeightedPodAffinityTerm {
	return corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term}
}

func nodeNamed(operator corev1.NodeSelectorOperator, name string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: operator, Values: []string{name}},
	}}
}

func (m *Movers) place(pod *corev1.Pod, p Placement) {
	spec := &pod.Spec
	if p.Node != "" {
		// This also works on a node that was cordoned or tainted after the workload came.
		spec.NodeName, spec.Tolerations = p.Node, []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		return
	}
	spec.NodeSelector = map[string]string{corev1.LabelOSStable: string(corev1.Linux)}
	maps.Copy(spec.NodeSelector, p.selector)
	spec.Affinity, spec.Tolerations, spec.SchedulerName = p.affinity.DeepCopy(), p.tolerations, p.scheduler
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, label := range p.spread {
		pod.Labels[label] = "true"
		// Earlier movers may be gone, but their volumes are not.
		var elsewhere corev1.NodeSelectorTerm
		for _, node := range m.spread[pod.Namespace+"/"+label] {
			elsewhere.MatchFields = append(elsewhere.MatchFields, nodeNamed(corev1.NodeSelectorOpNotIn, node).MatchFields...)
		}
		if len(elsewhere.MatchFields) == 0 {
			continue
		}
		if spec.Affinity.NodeAffinity == nil {
			spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
		}
		preferred := &spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 100, Preference: elsewhere})
	}
}

// landed notes where a mover runs, for the later ones that should avoid it.
func (m *Movers) landed(p Placement, pod *pods.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, label := range p.spread {
		key := pod.Namespace + "/" + label
		m.spread[key] = append(m.spread[key], pod.Node)
	}
}

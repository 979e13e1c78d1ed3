package dispatch

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// PullSecrets returns those that a mover in the namespace names: the chosen ones, the given
// ones, and those of the namespace's workloads. The kubelet passes over any that is missing, or is for another registry.
func (s *Site) PullSecrets(more ...corev1.LocalObjectReference) []corev1.LocalObjectReference {
	all := joinSecrets(s.movers.settings.PullSecrets(), more)
	for _, consumer := range s.Consumers {
		all = joinSecrets(all, consumer.Spec.ImagePullSecrets)
	}
	return all
}

func joinSecrets(all, more []corev1.LocalObjectReference) []corev1.LocalObjectReference {
	for _, secret := range more {
		if secret.Name != "" && !slices.Contains(all, secret) {
			all = append(slices.Clip(all), secret)
		}
	}
	return all
}

// keepAccountSecrets adds the pull secrets of a pod's account, which admission gives only
// to a pod that names none. A dry run tells them without the right to read accounts.
func (m *Movers) keepAccountSecrets(ctx context.Context, pod *corev1.Pod) {
	if len(pod.Spec.ImagePullSecrets) == 0 {
		return
	}
	bare := pod.DeepCopy()
	bare.Spec.ImagePullSecrets = nil
	if admitted, err := m.tryAdmission(ctx, bare); err == nil { // If not, creating the pod says why.
		pod.Spec.ImagePullSecrets = joinSecrets(pod.Spec.ImagePullSecrets, admitted.Spec.ImagePullSecrets)
	}
}

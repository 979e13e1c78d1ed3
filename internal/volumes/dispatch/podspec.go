package dispatch

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/volumes/pods"
)

// PodRequest describes a mover pod.
type PodRequest struct {
	// Purpose is one lower-case word for the pod's name, such as "backup".
	Purpose   string
	Identity  capture.Identity
	Placement Placement
	Mounts    []pods.Mount
	// PullSecrets are those of a workload that has yet to come to the namespace.
	PullSecrets []corev1.LocalObjectReference
}

// Pod returns a pod for Movers.Start, which the caller may change first. It meets
// the restricted Pod Security level, or as root the baseline one.
func (s *Site) Pod(request PodRequest) *corev1.Pod {
	pod := s.movers.runner.Spec(s.namespace.Name, request.Purpose, request.Mounts)
	writes := len(request.Mounts) > 0 && !slices.ContainsFunc(request.Mounts, func(m pods.Mount) bool { return m.ReadOnly })
	container := &pod.Spec.Containers[0]
	pod.Spec.SecurityContext, container.SecurityContext = podSecurity(request.Identity, writes), containerSecurity(request.Identity)
	pod.Spec.ImagePullSecrets = s.PullSecrets(request.PullSecrets...)
	s.SizeMover(container, s.movers.settings.resources())
	s.movers.place(pod, request.Placement)
	return pod
}

// Fits says why the namespace's quotas and limit ranges, or the sizes of the nodes, leave no room for pod.
func (s *Site) Fits(ctx context.Context, pod *corev1.Pod) error {
	nodes, err := cluster.Nodes.List(ctx, s.movers.client, cluster.ListOptions{})
	if optional(err) != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	return s.Check(pod, nodes)
}

// podSecurity sets an fsGroup only if every volume is there to be written,
// since the kubelet applies it to all of them. The change policy also holds for one that admission adds.
func podSecurity(id capture.Identity, writes bool) *corev1.PodSecurityContext {
	security := &corev1.PodSecurityContext{
		RunAsUser: new(id.User), RunAsGroup: id.Group, RunAsNonRoot: new(!id.IsRoot()),
		SupplementalGroups: id.Groups, SELinuxOptions: id.SELinux, SELinuxChangePolicy: id.SELinuxChange,
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if id.FSGroup != nil && writes {
		security.FSGroup = id.FSGroup
	} else if id.FSGroup != nil {
		security.SupplementalGroups = union(id.Groups, *id.FSGroup)
	}
	return security
}

func containerSecurity(id capture.Identity) *corev1.SecurityContext {
	security := &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if id.IsRoot() {
		// What it takes to read and remake anyone's files. The baseline level allows each.
		security.Capabilities.Add = []corev1.Capability{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "MKNOD", "SETFCAP"}
	}
	return security
}

// guestSecurity says for one container what a mover's own pod says for all.
func guestSecurity(id capture.Identity) *corev1.SecurityContext {
	security, pod := containerSecurity(id), podSecurity(id, false)
	security.RunAsUser, security.RunAsGroup, security.RunAsNonRoot = pod.RunAsUser, pod.RunAsGroup, pod.RunAsNonRoot
	security.SELinuxOptions, security.SeccompProfile = pod.SELinuxOptions, pod.SeccompProfile
	return security
}

package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/usage"
)

// StatusOf returns the status of a pod's container of any sort, which is zero until the kubelet has one.
func StatusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	s := &pod.Status
	for _, status := range slices.Concat(s.ContainerStatuses, s.InitContainerStatuses, s.EphemeralContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// StateOf is the state in StatusOf.
func StateOf(pod *corev1.Pod, container string) corev1.ContainerState {
	return StatusOf(pod, container).State
}

var (
	errDeleted = errors.New("the pod was deleted")
	errEnded   = errors.New("the pod has ended")
)

func isGone(pod, current *corev1.Pod) bool {
	return pod.UID != "" && current.UID != pod.UID || current.DeletionTimestamp != nil
}

// AwaitBegun waits until a container runs or has run, for as long as its node, its volumes and its image take.
func (r *Runner) AwaitBegun(ctx context.Context, pod *corev1.Pod, container string) error {
	return r.awaitContainer(ctx, pod, container, func(status corev1.ContainerStatus) (bool, error) {
		return status.State.Running != nil || status.State.Terminated != nil || status.LastTerminationState.Terminated != nil, nil
	})
}

func (r *Runner) awaitContainer(ctx context.Context, pod *corev1.Pod, container string, done func(corev1.ContainerStatus) (bool, error)) error {
	what := fmt.Sprintf("container %s of pod %s/%s", container, pod.Namespace, pod.Name)
	return r.awaitStart(ctx, what, pod, func(current *corev1.Pod) (bool, error) {
		if isGone(pod, current) {
			return false, errDeleted
		}
		if ok, err := done(StatusOf(current, container)); ok || err != nil || !usage.HasEnded(current) {
			return ok, err
		}
		return false, errEnded
	}, container)
}

// Await reads a pod until done is content, the pod is over, or the timeout has
// passed. late says what has then not happened.
func (r *Runner) Await(
	ctx context.Context, pod *corev1.Pod, timeout time.Duration, late string, done func(*corev1.Pod) (bool, error),
) error {
	began := time.Now()
	return cluster.Poll(ctx, func() (bool, error) {
		current, err := cluster.Pods.Get(ctx, r.client, pod.Namespace, pod.Name)
		switch {
		case cluster.IsPassing(err) && time.Since(began) < timeout:
			return false, nil
		case err != nil:
			return false, err
		case isGone(pod, current):
			return false, errDeleted
		}
		switch ok, err := done(current); {
		case ok || err != nil:
			return ok, err
		case usage.HasEnded(current):
			return false, errEnded
		case time.Since(began) < timeout:
			return false, nil
		case unschedulable(current) != "":
			return false, fmt.Errorf("%s within %s (%s)", late, timeout, unschedulable(current))
		}
		return false, fmt.Errorf("%s within %s", late, timeout)
	})
}

package pods

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/session"
)

// A guest is a mover in an application's own pod, the only place where an
// emptyDir can be mounted. For a backup it is an ephemeral container. No such
// container can be removed, so it stays, and later backups use it again.
const (
	guestPrefix = "davit-mover-"
	// maxGuests bounds what upgrades and crashes can leave in one pod.
	maxGuests = 8
)

// roomForGuest is the memory limit below which a guest could starve its pod, whose limit it shares.
var roomForGuest = resource.MustParse("512Mi")

// TooTightForGuest reports whether a pod's memory limit leaves a guest too little.
func TooTightForGuest(spec *corev1.PodSpec) bool {
	if spec.Resources != nil && !spec.Resources.Limits.Memory().IsZero() {
		return spec.Resources.Limits.Memory().Cmp(roomForGuest) < 0
	}
	var total resource.Quantity
	for _, c := range spec.Containers {
		if c.Resources.Limits.Memory().IsZero() {
			return false
		}
		total.Add(*c.Resources.Limits.Memory())
	}
	return total.Cmp(roomForGuest) < 0
}

// guestFor returns a container that is named after all that makes it fit for the job.
func (r *Runner) guestFor(mount corev1.VolumeMount, security *corev1.SecurityContext) corev1.EphemeralContainer {
	c := corev1.EphemeralContainerCommon(r.NewContainer("", "stay"))
	c.SecurityContext, c.VolumeMounts = security, []corev1.VolumeMount{mount}
	text, _ := json.Marshal(c) // It is a plain API type.
	c.Name = fmt.Sprintf("%s%.4x", guestPrefix, sha256.Sum256(fmt.Append(text, session.Version)))
	return corev1.EphemeralContainer{EphemeralContainerCommon: c}
}

// placeGuest returns the name of the pod's guest like c that has not ended, or else a free name for one.
func placeGuest(pod *corev1.Pod, c corev1.EphemeralContainer) (name string, exists bool, err error) {
	guests := 0
	for _, other := range pod.Spec.EphemeralContainers {
		if strings.HasPrefix(other.Name, c.Name) && StateOf(pod, other.Name).Terminated == nil {
			return other.Name, true, nil
		} else if strings.HasPrefix(other.Name, guestPrefix) {
			guests++
		}
	}
	if guests >= maxGuests {
		return "", false, fmt.Errorf("it has had %d already", guests)
	}
	return fmt.Sprintf("%s-%d", c.Name, guests), false, nil
}

// StartGuest adds a mover to an application's pod, unless one like it runs there.
func (r *Runner) StartGuest(ctx context.Context, pod *corev1.Pod, mount corev1.VolumeMount, as *corev1.SecurityContext) (*Pod, error) {
	c := r.guestFor(mount, as)
	name, exists, err := placeGuest(pod, c)
	if c.Name = name; err == nil && !exists {
		added, _ := json.Marshal(c) // It is a plain API type.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"ephemeralContainers":[%s]}}`, pod.UID, added)
		_, err = r.client.Patch(ctx, cluster.Pods.Resource, pod.Namespace, pod.Name, types.StrategicMergePatchType, patch,
			cluster.WriteOptions{Subresource: "ephemeralcontainers"})
	}
	if err == nil {
		err = r.AwaitRunning(ctx, pod, name)
	}
	return r.Guest(pod, name), err
}

// FindGuest returns a running guest that has one of the pod's volumes, or nil.
func (r *Runner) FindGuest(pod *corev1.Pod, volume string) *Pod {
	for _, c := range slices.Backward(pod.Spec.EphemeralContainers) {
		hasVolume := len(c.VolumeMounts) > 0 && c.VolumeMounts[0].Name == volume
		if hasVolume && strings.HasPrefix(c.Name, guestPrefix) && StateOf(pod, c.Name).Running != nil {
			return r.Guest(pod, c.Name)
		}
	}
	return nil
}

// Guest returns the mover in a container of a pod that Start did not make.
func (r *Runner) Guest(pod *corev1.Pod, container string) *Pod {
	return &Pod{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, runner: r, containers: []string{container}}
}

// AwaitRunning waits for a guest to start.
func (r *Runner) AwaitRunning(ctx context.Context, pod *corev1.Pod, container string) error {
	return r.awaitContainer(ctx, pod, container, func(status corev1.ContainerStatus) (bool, error) {
		if ended := status.State.Terminated; ended != nil {
			return false, fmt.Errorf("container %s ended with status %d; check that %s is the image of this davit",
				container, ended.ExitCode, r.image)
		}
		return status.State.Running != nil, nil
	})
}

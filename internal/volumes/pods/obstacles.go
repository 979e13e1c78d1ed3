package pods

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/usage"
)

var (
	// ErrImage means that no other mover would start either.
	ErrImage = errors.New("the cluster cannot pull the mover image")
	// ErrMountConflict means that a driver will not mount a volume for a reader in the way that it asked, beside the app.
	ErrMountConflict = errors.New("the volume's driver refuses a second mount")
)

// startup is what is known of a pod that has yet to run.
type startup struct {
	pod        *corev1.Pod
	moverImage string
	// containers are those that are waited for. None means all.
	containers []string
	waited     time.Duration
	event      corev1.Event
	refusedFor time.Duration
	unbound    []unboundClaim
}

type unboundClaim struct {
	name         string
	deleted      bool
	missingClass string
	event        corev1.Event
	refusedFor   time.Duration
}

// news says why the pod waits.
func (s startup) news() string {
	// A claim that waits for its pod to get a node is no cause.
	for _, claim := range s.unbound {
		if e := claim.event; e.Message != "" && !strings.HasPrefix(e.Reason, "WaitFor") {
			return "claim " + claim.name + " has no volume yet: " + e.Message
		}
	}
	refusal := strings.TrimSuffix(unschedulable(s.pod), ".")
	switch {
	case refusal != "" && s.event.Message != "":
		return "no node takes it yet: " + refusal + "; " + s.event.Message
	case refusal != "":
		return "no node takes it yet: " + refusal
	case s.event.Message != "":
		return s.event.Message
	case s.pod.Spec.NodeName == "":
		return "it has no node yet"
	}
	return "node " + s.pod.Spec.NodeName + " has yet to start it"
}

// obstacle returns what no wait can mend. A lack of nodes is none, since an
// autoscaler may say nothing for minutes and then add one.
func (s startup) obstacle() error {
	for _, claim := range s.unbound {
		if err := claim.obstacle(s.waited); err != nil {
			return err
		}
	}
	// The first few refusals may be for a pod that is letting go of the volume.
	const tries = 4
	if s.event.Count >= tries && cluster.MountConflicts(s.event.Message) && len(ReadFolders(s.pod)) > 0 {
		return fmt.Errorf("%w: %s", ErrMountConflict, s.event.Message)
	}
	if min(s.refusedFor, s.waited) > refusalLimit {
		return fmt.Errorf("a volume has failed to mount for %s: %s; mend that, and try again", s.refusedFor.Round(time.Minute), s.event.Message)
	}
	all := slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses, s.pod.Status.EphemeralContainerStatuses)
	for _, status := range all {
		if len(s.containers) > 0 && !slices.Contains(s.containers, status.Name) {
			continue
		}
		if status.Image == s.moverImage && pullIsHopeless(status, s.event) {
			return report.Errorf("%w %s (%s); put the image in a registry that the cluster can reach with `davit image push`, "+
				"and name it with %s, and any Secret for it with %s", ErrImage, status.Image, pullFailure(status, s.event),
				report.Setting("moverImage"), report.Setting("moverImagePullSecrets"))
		}
		if err := cannotStart(status, s.event); err != nil {
			return err
		}
	}
	return nil
}

func (c unboundClaim) obstacle(waited time.Duration) error {
	switch {
	case c.deleted:
		return fmt.Errorf("claim %s was deleted", c.name)
	case c.missingClass != "":
		return fmt.Errorf("claim %s gets no volume: its StorageClass %s does not exist; create it, or choose another", c.name, c.missingClass)
	case c.event.Reason == "ProvisioningFailed" && cluster.AnswerIn(c.event.Message) == cluster.DriverRejects,
		min(c.refusedFor, waited) > refusalLimit,
		c.event.Reason == "FailedBinding" && waited > 2*ControllerLag: // It has no class, and the binder has looked again.
		return fmt.Errorf("claim %s gets no volume: %s; check its StorageClass and provisioner", c.name, c.event.Message)
	}
	return nil
}

// pullFailure prefers the event to a status that only says that the kubelet is backing off.
func pullFailure(status corev1.ContainerStatus, event corev1.Event) string {
	if w := status.State.Waiting; w.Reason != "ImagePullBackOff" || event.Reason != "Failed" {
		return cmp.Or(w.Message, w.Reason)
	}
	return event.Message
}

func pullIsHopeless(status corev1.ContainerStatus, event corev1.Event) bool {
	if status.State.Waiting == nil {
		return false
	}
	switch status.State.Waiting.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return true
	case "ErrImagePull", "ImagePullBackOff":
		host, _, _ := strings.Cut(status.Image, "/")
		host, _, _ = strings.Cut(host, ":")
		return host == "localhost" || cluster.PullIsRefused(strings.ReplaceAll(pullFailure(status, event), status.Image, ""))
	}
	return false
}

var containerFailures = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"}

// CannotStart says why a container that waits will never start, or returns nil.
func CannotStart(status corev1.ContainerStatus) error { return cannotStart(status, corev1.Event{}) }

func cannotStart(status corev1.ContainerStatus, event corev1.Event) error {
	switch w := status.State.Waiting; {
	case pullIsHopeless(status, event):
		return fmt.Errorf("container %s cannot start: %s %s", status.Name, w.Reason, pullFailure(status, event))
	case w != nil && slices.Contains(containerFailures, w.Reason) && !cluster.RuntimeIsBusy(w.Message):
		return errors.New(strings.TrimSpace(fmt.Sprintf("container %s cannot start: %s %s", status.Name, w.Reason, w.Message)))
	}
	return nil
}

// containersRun is for a mover's own pod, whose containers only idle.
func containersRun(pod *corev1.Pod) (bool, error) {
	running := 0
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil {
			return false, fmt.Errorf("container %s ended at once with status %d (%s); check that %s is davit's image",
				status.Name, ended.ExitCode, cmp.Or(strings.TrimSpace(ended.Message), ended.Reason), status.Image)
		} else if status.State.Running != nil {
			running++
		}
	}
	if usage.HasEnded(pod) {
		return false, fmt.Errorf("node %s refused the mover: %s %s", pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message)
	}
	return running == len(pod.Spec.Containers), nil
}

func unschedulable(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return c.Message
		}
	}
	return ""
}

package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/usage"
)

// How long a condition may last before it counts as a failure.
const (
	// ControllerLag is for what a controller has yet to catch up with, such as a quota's count.
	ControllerLag = 15 * time.Second
	// provisionTimeout is for a provisioner that reports failures.
	provisionTimeout = time.Minute
)

// Start creates a pod of Spec and waits until its containers run. It gives
// up as soon as it is clear that they will not, and then removes the pod.
// One that is evicted or deleted meanwhile is replaced under another name.
func (r *Runner) Start(ctx context.Context, spec *corev1.Pod) (pod *Pod, err error) {
	start := func() (err error) {
		pod, err = r.startOnce(ctx, spec)
		return err
	}
	err = retry(ctx, start, func(failure error) error {
		if !errors.Is(failure, errTakenAway) {
			return failure
		}
		report.Notef(ctx, "mover %s/%s is replaced: %v", spec.Namespace, spec.Name, errTakenAway)
		spec = renamed(spec)
		return nil
	})
	return pod, err
}

var errTakenAway = errors.New("it was evicted or deleted before it started")

func (r *Runner) startOnce(ctx context.Context, spec *corev1.Pod) (*Pod, error) {
	t, err := r.Create(ctx, cluster.Pods.Resource, &spec.ObjectMeta, spec)
	if err != nil {
		return nil, fmt.Errorf("create a mover: %w%s", err, creationRemedy(err))
	}
	p := &Pod{Namespace: spec.Namespace, Name: spec.Name, runner: r, spec: spec, transient: t}
	for _, c := range spec.Spec.Containers {
		p.containers = append(p.containers, c.Name)
	}
	w := startWatch{runner: r, began: time.Now()}
	err = cluster.Poll(ctx, func() (bool, error) {
		pod, err := cluster.Pods.Get(ctx, r.client, p.Namespace, p.Name)
		switch {
		case cluster.IsPassing(err) && time.Since(w.began) < r.startTimeout:
			return false, nil
		case apierrors.IsNotFound(err) || err == nil && isDisrupted(pod):
			return false, errTakenAway
		case err != nil:
			return false, err
		}
		p.Node = pod.Spec.NodeName
		t.scheduled.Store(p.Node != "")
		return w.check(ctx, pod)
	})
	if err != nil {
		err = p.Explain(ctx, err)
		p.Remove()
		return nil, err
	}
	return p, nil
}

// worthRetrying moves since, the start of the wait, forward while the run's own pods are in the way.
func (r *Runner) worthRetrying(err error, namespace string, since *time.Time) bool {
	switch {
	case cluster.ExceedsQuota(err):
		if r.willFree(func(t *Transient) bool { return t.Key.Namespace == namespace }) {
			*since = time.Now()
		}
		return time.Since(*since) < ControllerLag
	case cluster.IsNamespaceUnready(err), cluster.IsPassing(err):
		return time.Since(*since) < provisionTimeout
	}
	return false
}

func creationRemedy(err error) string {
	switch {
	case cluster.ViolatesResourceLimits(err):
		return "; make room in the namespace, or change the movers' requests and limits"
	case cluster.ViolatesPodSecurity(err), cluster.ViolatesSecurityConstraints(err):
		return "; choose a user that the namespace admits for the movers"
	case apierrors.IsForbidden(err):
		return "; movers need the rights to create, get, list, patch and delete pods, and to exec in them"
	}
	return ""
}

// startWatch judges a pod that has yet to run.
type startWatch struct {
	runner *Runner
	began  time.Time

	event      corev1.Event // the latest that tells why it waits
	eventsRead time.Time
	// stuckSince is when nothing was last expected to make room for it.
	stuckSince time.Time
}

// ErrImage means that no other mover would start either.
var ErrImage = errors.New("the cluster cannot pull the mover image")

var (
	imageFailures     = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}
	containerFailures = []string{"CreateContainerConfigError", "CreateContainerError", "RunContainerError", "CrashLoopBackOff"}
	provisionFailures = []string{"FailedBinding", "ProvisioningFailed"}
)

func (w *startWatch) check(ctx context.Context, pod *corev1.Pod) (running bool, err error) {
	if running, err = containersRun(pod); running || err != nil {
		return running, err
	}
	w.readEvents(ctx, pod)
	refusal := unschedulable(pod)
	switch waited := time.Since(w.began); {
	case cluster.NodesLackRoom(refusal) && w.runner.willFree(func(t *Transient) bool { return t.scheduled.Load() }):
		w.began, w.stuckSince = time.Now(), time.Now()
	case waited > w.runner.startTimeout:
		return false, report.Errorf("the mover did not start within %s: %s; mend that, or raise %s",
			w.runner.startTimeout, cmp.Or(w.event.Message, refusal, "it is still "+string(pod.Status.Phase)),
			report.Setting("moverStartTimeout"))
	case waited > provisionTimeout && slices.Contains(provisionFailures, w.event.Reason):
		return false, fmt.Errorf("claim %s gets no volume: %s; check its StorageClass and provisioner",
			w.event.InvolvedObject.Name, w.event.Message)
	case refusal == "" || w.mayYetFit(refusal):
		w.stuckSince = time.Now()
	case time.Since(cmp.Or(w.stuckSince, w.began)) > ControllerLag:
		return false, fmt.Errorf("the mover cannot be scheduled: %s; "+
			"make room on a node where the volume can be used, or lower the movers' requests", strings.TrimSuffix(refusal, "."))
	}
	return false, nil
}

// mayYetFit reports whether a provisioner or an autoscaler is at work.
func (w *startWatch) mayYetFit(refusal string) bool {
	return cluster.AwaitsVolume(refusal) || w.event.Reason == "TriggeredScaleUp" || w.event.Reason == "Nominated"
}

func containersRun(pod *corev1.Pod) (bool, error) {
	running := 0
	for _, status := range pod.Status.ContainerStatuses {
		switch state := status.State; {
		case state.Running != nil:
			running++
		case state.Terminated != nil:
			return false, fmt.Errorf("container %s ended at once with status %d (%s); check that %s is davit's image",
				status.Name, state.Terminated.ExitCode, cmp.Or(strings.TrimSpace(state.Terminated.Message), state.Terminated.Reason), status.Image)
		case state.Waiting == nil:
		case slices.Contains(imageFailures, state.Waiting.Reason):
			return false, report.Errorf("%w %s (%s); put the image in a registry that the cluster can reach with `davit image push`, "+
				"and name it with %s",
				ErrImage, status.Image, cmp.Or(state.Waiting.Message, state.Waiting.Reason), report.Setting("moverImage"))
		case slices.Contains(containerFailures, state.Waiting.Reason):
			return false, fmt.Errorf("container %s cannot start: %s", status.Name, cmp.Or(state.Waiting.Message, state.Waiting.Reason))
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

// readEvents looks now and then for why a pod that is slow to start is waiting.
func (w *startWatch) readEvents(ctx context.Context, pod *corev1.Pod) {
	const interval = 10 * time.Second
	if time.Since(cmp.Or(w.eventsRead, w.began)) < interval {
		return
	}
	w.eventsRead = time.Now()
	names := []string{pod.Name}
	for _, claim := range usage.OfPod(pod).Claims() {
		if pod.Spec.NodeName == "" && !w.isBound(ctx, pod.Namespace, claim) {
			names = append(names, claim)
		}
	}
	// Of the events that are worth telling, the last one counts: a claim's before the pod's.
	var latest corev1.Event
	for _, name := range names {
		about := cluster.ListOptions{Namespace: pod.Namespace, FieldSelector: "involvedObject.name=" + name}
		events, _ := cluster.Events.List(ctx, w.runner.client, about)
		for _, e := range events {
			telling := e.Type == corev1.EventTypeWarning && e.Reason != "FailedScheduling" && e.Reason != "MissingClusterDNS" ||
				slices.Contains([]string{"FailedBinding", "TriggeredScaleUp", "Nominated", "ProvisioningSucceeded"}, e.Reason)
			if telling {
				latest = *e
			}
		}
	}
	if latest.Message != "" && latest.Message != w.event.Message {
		report.Notef(ctx, "mover %s/%s is waiting: %s", pod.Namespace, pod.Name, latest.Message)
	}
	w.event = latest
}

// isBound tells the claims whose events are history: one that had to wait for its volume keeps the complaint.
func (w *startWatch) isBound(ctx context.Context, namespace, name string) bool {
	claim, err := cluster.Claims.Get(ctx, w.runner.client, namespace, name)
	return err == nil && claim.Status.Phase == corev1.ClaimBound
}

package pods

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/usage"
)

// awaitStart reads a pod until started is content, and gives up early only on what no wait can mend.
// If containers are named, the troubles of the pod's others do not count.
func (r *Runner) awaitStart(ctx context.Context, what string, pod *corev1.Pod, started func(*corev1.Pod) (bool, error), containers ...string) error {
	since := time.Now()
	seen := startup{moverImage: r.image, containers: containers}
	began, nextSurvey := since, since.Add(firstSurvey)
	return r.wait(ctx, what, &since, func() (done bool, why string, err error) {
		if seen.pod, err = cluster.Pods.Get(ctx, r.client, pod.Namespace, pod.Name); err != nil {
			return false, "", err
		}
		if done, err = started(seen.pod); done || err != nil {
			return done, "", err
		}
		if cluster.NodesLackRoom(unschedulable(seen.pod)) && r.willFree(func(t *Transient) bool { return t.scheduled.Load() }) {
			since = time.Now() // The run's own copies may take any time.
		}
		if now := time.Now(); now.After(nextSurvey) {
			r.survey(ctx, &seen)
			nextSurvey = now.Add(min(now.Sub(began)/4+time.Second, longestSurveyPause))
		}
		seen.waited = time.Since(began)
		return false, seen.news(), seen.obstacle()
	})
}

// Most pods start before their events are worth reading, and one that takes hours needs few readings.
const (
	firstSurvey        = 2 * time.Second
	longestSurveyPause = 15 * time.Second
)

// survey reads the events of a pod and its unbound claims. What the account may not read is left unknown.
func (r *Runner) survey(ctx context.Context, s *startup) {
	namespace := s.pod.Namespace
	s.event, s.refusedFor = r.readEvents(ctx, s.pod)
	s.unbound = nil
	if s.pod.Spec.NodeName != "" {
		return
	}
	for _, name := range usage.OfPod(s.pod).Claims() {
		// A backup has the right to list claims, and perhaps not that to get one.
		found, err := cluster.Claims.List(ctx, r.client, cluster.ListOptions{Namespace: namespace, FieldSelector: "metadata.name=" + name})
		switch {
		case err != nil:
		case len(found) == 0 || found[0].DeletionTimestamp != nil:
			s.unbound = append(s.unbound, unboundClaim{name: name, deleted: len(found) > 0 || !slices.Contains(usage.OfPod(s.pod).EphemeralClaims(), name)})
		case found[0].Status.Phase != corev1.ClaimBound: // A bound one keeps the complaints of its wait.
			claim := unboundClaim{name: name}
			claim.event, claim.refusedFor = r.readEvents(ctx, found[0])
			claim.missingClass = r.missingClass(ctx, found[0], claim.event)
			s.unbound = append(s.unbound, claim)
		}
	}
}

// missingClass asks the server, since the event may be older than the class, or than a static volume, which needs none.
func (r *Runner) missingClass(ctx context.Context, claim *corev1.PersistentVolumeClaim, event corev1.Event) string {
	if !cluster.LacksStorageClass(event.Message) {
		return ""
	}
	class := storagehelpers.GetPersistentVolumeClaimClass(claim)
	if _, err := cluster.StorageClasses.Get(ctx, r.client, "", class); !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return ""
	}
	volumes, _ := cluster.Volumes.List(ctx, r.client, cluster.ListOptions{})
	if slices.ContainsFunc(volumes, func(pv *corev1.PersistentVolume) bool {
		free := pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.Namespace == claim.Namespace && pv.Spec.ClaimRef.Name == claim.Name
		return free && storagehelpers.GetPersistentVolumeClass(pv) == class
	}) {
		return ""
	}
	return class
}

func (r *Runner) readEvents(ctx context.Context, of metav1.Object) (latest corev1.Event, refused time.Duration) {
	about := cluster.ListOptions{Namespace: of.GetNamespace(), FieldSelector: "involvedObject.uid=" + string(of.GetUID())}
	events, _ := cluster.Events.List(ctx, r.client, about)
	return mostTelling(events), refusedFor(events)
}

// idleReasons are of events that say nothing of why a pod waits, or only what its status does.
var idleReasons = []string{
	"FailedScheduling", "Scheduled", "MissingClusterDNS", "DNSConfigForming", "FailedToRetrieveImagePullSecret", "BackOff",
}

// routineReasons are of events that a claim gets again and again, between those that tell of its provisioner's answers.
var routineReasons = []string{"ExternalProvisioning", "Provisioning", "WaitForFirstConsumer", "WaitForPodScheduled"}

// mostTelling returns the latest event, and a routine one only for lack of any other.
func mostTelling(events []*corev1.Event) (latest corev1.Event) {
	rank := func(e *corev1.Event) int {
		switch {
		case e.Reason == "" || slices.Contains(idleReasons, e.Reason):
			return 0
		case slices.Contains(routineReasons, e.Reason) || e.Reason == "Failed" && !hasCause(e.Message):
			return 1
		}
		return 2
	}
	for _, e := range events {
		if rank(e) > 0 && cmp.Or(cmp.Compare(rank(e), rank(&latest)), lastSeen(e).Compare(lastSeen(&latest))) >= 0 {
			latest = *e
		}
	}
	return latest
}

// hasCause tells the kubelet's account of a failed pull from the bare reasons that follow it.
func hasCause(message string) bool {
	return message != "Error: ErrImagePull" && message != "Error: ImagePullBackOff"
}

func lastSeen(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time)
}

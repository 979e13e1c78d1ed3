package pods

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/report"
)

const registryImage = "registry.example/davit:v1"

func reader(status corev1.PodStatus) *corev1.Pod {
	pod := NewRunner(nil, registryImage, time.Hour).Spec("shop", "backup", []Mount{{Claim: "data", Path: "/data", ReadOnly: true}})
	pod.Status = status
	return pod
}

func TestOnlyWhatCanNeverSucceedEndsTheWait(t *testing.T) {
	waiting := func(image, reason, message string, event corev1.Event) startup {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		return startup{moverImage: image, event: event,
			pod: reader(corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: Container, Image: image, State: state}}})}
	}
	pull := func(image, reason, message string) startup {
		return waiting(image, reason, "Back-off pulling image "+image, corev1.Event{Reason: "Failed", Message: message})
	}
	unplaced := func(event corev1.Event, claims ...unboundClaim) startup {
		refused := corev1.PodCondition{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes: Insufficient cpu."}
		return startup{pod: reader(corev1.PodStatus{Conditions: []corev1.PodCondition{refused}}), event: event, unbound: claims}
	}
	claim := func(reason, message string) startup {
		return unplaced(corev1.Event{}, unboundClaim{name: "data", event: corev1.Event{Reason: reason, Message: message}})
	}
	mount := func(count int32, message string) startup {
		return waiting(registryImage, "ContainerCreating", "", corev1.Event{Count: count, Message: "MountVolume.SetUp failed: " + message})
	}
	for name, test := range map[string]struct {
		startup
		// says is in the error if the wait ends, and else in the news.
		ends bool
		says string
		is   error
	}{
		"no node, and no word of one":   {startup: unplaced(corev1.Event{}), says: "Insufficient cpu"},
		"an autoscaler that backs off":  {startup: unplaced(corev1.Event{Reason: "NotTriggerScaleUp", Message: "in backoff"}), says: "in backoff"},
		"a claim that waits for a node": {startup: claim("WaitForPodScheduled", "waiting for pod"), says: "Insufficient cpu"},
		"a clone under way":             {startup: claim("ProvisioningFailed", "rpc error: code = Aborted desc = clone is in progress"), says: "clone is in progress"},
		"a slow file server":            {startup: claim("ProvisioningFailed", "rpc error: code = DeadlineExceeded desc = CREATING"), says: "CREATING"},
		"a full zone":                   {startup: claim("ProvisioningFailed", "rpc error: code = ResourceExhausted"), says: "ResourceExhausted"},
		"a request that is refused":     {startup: claim("ProvisioningFailed", "rpc error: code = InvalidArgument desc = no RWX"), ends: true, says: "no RWX"},
		"no class and no volume":        {startup: claim("FailedBinding", "no storage class is set"), ends: true, says: "no storage class"},
		"a missing class":               {startup: unplaced(corev1.Event{}, unboundClaim{missingClass: "fast"}), ends: true, says: "fast"},
		"a deleted claim":               {startup: unplaced(corev1.Event{}, unboundClaim{name: "data", deleted: true}), ends: true, says: "data"},
		"a rate limit":                  {startup: pull(registryImage, "ImagePullBackOff", "429 Too Many Requests"), says: "429"},
		"a slow registry":               {startup: pull("registry.example/denied:v1", "ImagePullBackOff", "registry.example/denied:v1: i/o timeout"), says: "timeout"},
		"an absent tag":                 {startup: pull(registryImage, "ImagePullBackOff", "manifest unknown"), ends: true, says: "manifest unknown", is: ErrImage},
		"no credentials":                {startup: waiting(registryImage, "ErrImagePull", "401 Unauthorized", corev1.Event{}), ends: true, says: "401", is: ErrImage},
		"a local image":                 {startup: pull("localhost/davit:dev", "ImagePullBackOff", "connection refused"), ends: true, says: "refused", is: ErrImage},
		"an invalid name":               {startup: waiting("A B", "InvalidImageName", "invalid reference", corev1.Event{}), ends: true, says: "invalid", is: ErrImage},
		"a runtime that relabels":       {startup: waiting(registryImage, "CreateContainerError", "context deadline exceeded", corev1.Event{}), says: "no node"},
		"a runtime that refuses":        {startup: waiting(registryImage, "CreateContainerError", "no such file", corev1.Event{}), ends: true, says: "no such file"},
		"a slow mount":                  {startup: mount(50, "code = DeadlineExceeded"), says: "DeadlineExceeded"},
		"a pod that is letting go":      {startup: mount(1, "/dev/drbd1 already mounted on /x"), says: "already mounted"},
		"a driver with one mode":        {startup: mount(9, "/dev/drbd1 already mounted on /x"), ends: true, says: "already mounted", is: ErrMountConflict},
	} {
		test.waited = 3 * time.Hour
		err, said := test.obstacle(), test.news()
		if err != nil {
			said = err.Error()
		}
		if (err != nil) != test.ends || !strings.Contains(said, test.says) || test.is != nil && !errors.Is(err, test.is) {
			t.Errorf("%s: ends %t with %q", name, err != nil, said)
		}
	}
}

func TestRoutineEventsDoNotHideACause(t *testing.T) {
	var events []*corev1.Event
	for i, reason := range []string{"ProvisioningFailed", "ProvisioningFailed", "Provisioning", "FailedScheduling", "ProvisioningFailed"} {
		events = append(events, &corev1.Event{Reason: reason, Message: fmt.Sprint(i), LastTimestamp: metav1.Unix(int64(i%4), 0)})
	}
	if got := mostTelling(events).Message + mostTelling(events[2:4]).Message + mostTelling(events[3:4]).Message; got != "12" {
		t.Errorf("got the events %q", got)
	}
}

func TestAWaitEndsAtTheTimeoutWithItsLatestNews(t *testing.T) {
	err := NewRunner(nil, "", time.Nanosecond).Wait(t.Context(), "a clone", func() (bool, string, error) { return false, "at 5%", nil })
	if text := fmt.Sprint(err); !strings.Contains(text, "a clone") || !strings.Contains(text, "at 5%") ||
		!strings.Contains(text, fmt.Sprint(report.Setting("moverStartTimeout"))) {
		t.Errorf("got %v", err)
	}
}

func TestAMoverOutlastsItsRunsWaitsAndAsksNotToBeEvicted(t *testing.T) {
	pod := reader(corev1.PodStatus{})
	if pod.Annotations["karpenter.sh/do-not-disrupt"] != "true" || pod.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] != "false" ||
		!strings.HasSuffix(strings.Join(pod.Spec.Containers[0].Command, " "), "idle --patience=1h0m0s") {
		t.Errorf("got %v and %v", pod.Annotations, pod.Spec.Containers[0].Command)
	}
}

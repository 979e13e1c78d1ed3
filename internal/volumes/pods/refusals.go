package pods

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/kube/cluster"
)

// refusalLimit is how long storage may keep refusing. It outlasts the six minutes after which a volume is forced off a lost node.
const refusalLimit = 8 * time.Minute

func isRefusal(e *corev1.Event) bool {
	switch e.Reason {
	case "ProvisioningFailed":
		return cluster.AnswerIn(e.Message).IsRefusal()
	case "FailedAttachVolume", "FailedMount", "FailedMapVolume":
		return cluster.MountIsRefused(e.Message)
	}
	return false
}

// refusedFor returns how long an object's events have told of nothing but refusals. It ends
// at the latest of them and not now, since no event says that a mount has succeeded after all.
func refusedFor(events []*corev1.Event) time.Duration {
	var first, last, otherNews time.Time
	for _, e := range events {
		if isRefusal(e) {
			if began := cmp.Or(e.FirstTimestamp.Time, e.EventTime.Time); first.IsZero() || began.Before(first) {
				first = began
			}
			last = later(last, lastSeen(e))
		} else if !slices.Contains(idleReasons, e.Reason) && !slices.Contains(routineReasons, e.Reason) {
			otherNews = later(otherNews, lastSeen(e))
		}
	}
	return max(0, last.Sub(later(first, otherNews)))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

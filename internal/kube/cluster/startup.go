package cluster

import (
	"slices"
	"strings"
)

// The scheduler, the kubelet and provisioners say why a pod has yet to start only in the text of conditions and events.

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// NodesLackRoom reports whether the scheduler's refusal could end when other pods do.
func NodesLackRoom(refusal string) bool {
	return mentions(refusal, "insufficient", "too many pods", "max volume count")
}

// PullIsRefused reports whether a failed pull got an answer that a later one would get too, unlike a timeout or a rate limit.
func PullIsRefused(message string) bool {
	return mentions(message, "not found", "notfound", "manifest unknown", "name unknown", "no match for platform",
		"unauthorized", "forbidden", "denied", "authentication required", "no basic auth credentials",
		"no such host", "x509:", "http response to https client")
}

// RuntimeIsBusy reports whether a container was not created because its runtime is still at work, as on the labels of a large volume.
func RuntimeIsBusy(message string) bool {
	return mentions(message, "deadline exceeded", "is reserved", "failed to reserve container name", "timed out", "system load")
}

// A DriverAnswer is what the gRPC code of a CSI driver's error says of the next try.
type DriverAnswer int

const (
	// DriverFailed stands for any other code, or none.
	DriverFailed DriverAnswer = iota
	// DriverAtWork says that the work goes on.
	DriverAtWork
	// DriverBusy says that it is away, throttled or out of room.
	DriverBusy
	// DriverRefuses says that something else must change first, such as its credentials.
	DriverRefuses
	// DriverRejects says that the request itself is wrong.
	DriverRejects
)

// AnswerIn finds a driver's answer in an event or a status.
func AnswerIn(message string) DriverAnswer {
	switch {
	case mentions(message, "code = invalidargument", "code = unimplemented", "code = outofrange"):
		return DriverRejects
	case mentions(message, "code = permissiondenied", "code = unauthenticated", "code = notfound", "code = failedprecondition"):
		return DriverRefuses
	case mentions(message, "code = aborted", "code = deadlineexceeded"):
		return DriverAtWork
	case mentions(message, "code = unavailable", "code = resourceexhausted"):
		return DriverBusy
	}
	return DriverFailed
}

// IsRefusal reports whether asking again is of no use by itself.
func (a DriverAnswer) IsRefusal() bool { return a == DriverRefuses || a == DriverRejects }

// MountIsRefused reports whether a failure to attach or mount a volume is more than a wait for
// its driver, its storage or another node. Drivers give a failed mount(8) the code Internal.
func MountIsRefused(message string) bool {
	answer := AnswerIn(message)
	return answer.IsRefusal() || answer == DriverFailed && !mentions(message, "multi-attach", "timed out waiting", "deadline exceeded",
		"in progress", "not ready", "registered csi drivers", "does not contain driver")
}

// LacksStorageClass reports whether a claim's event says that its class does not exist.
func LacksStorageClass(message string) bool {
	return mentions(message, "storageclass.storage.k8s.io") && mentions(message, "not found")
}

// MountConflicts reports whether a driver refused to give a pod a volume because of how another pod has it.
func MountConflicts(message string) bool {
	return mentions(message, "mountvolume.setup failed") && mentions(message, "already mounted", "existing mount", "busy", "ro state")
}

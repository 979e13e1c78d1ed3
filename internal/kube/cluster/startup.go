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

// ProvisioningIsRefused reports whether a CSI driver rejected the request itself. With any
// other code the provisioner tries again, and Aborted or DeadlineExceeded say that the work goes on.
func ProvisioningIsRefused(message string) bool {
	return mentions(message, "code = invalidargument", "code = unimplemented", "code = outofrange")
}

// LacksStorageClass reports whether a claim's event says that its class does not exist.
func LacksStorageClass(message string) bool {
	return mentions(message, "storageclass.storage.k8s.io") && mentions(message, "not found")
}

// MountConflicts reports whether a driver refused to give a pod a volume because of how another pod has it.
func MountConflicts(message string) bool {
	return mentions(message, "mountvolume.setup failed") && mentions(message, "already mounted", "existing mount", "busy", "ro state")
}

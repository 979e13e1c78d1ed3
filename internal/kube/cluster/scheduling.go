package cluster

import "strings"

// The scheduler gives its reasons for refusing a pod only as the text of a condition.

// NodesLackRoom reports whether a refusal could end when other pods do.
func NodesLackRoom(refusal string) bool {
	return strings.Contains(refusal, "Insufficient") || strings.Contains(refusal, "Too many pods") ||
		strings.Contains(refusal, "max volume count")
}

// AwaitsVolume reports whether a pod is refused until a provisioner has bound its claim.
func AwaitsVolume(refusal string) bool {
	return strings.Contains(refusal, "unbound immediate PersistentVolumeClaims")
}

package usage

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/object"
)

// HostPath is a folder or file of a node that an application may write its data to.
type HostPath struct {
	Volume, Path string
	OptedOut     bool
}

// nodePaths hold the node's own state, and no application's data.
var nodePaths = []string{
	"/dev", "/proc", "/sys", "/run", "/var/run", "/lib/modules", "/usr/lib/modules", "/usr/share/zoneinfo",
	"/etc/localtime", "/etc/timezone", "/etc/machine-id", "/var/lib/kubelet",
}

// DataHostPaths returns the hostPaths whose files the application would miss on
// another node. What a DaemonSet or a system pod writes belongs to the node.
func (c *Consumer) DataHostPaths() (paths []HostPath) {
	if c.Key.Is(object.DaemonSet) || c.Owner.Is(object.DaemonSet) || c.isSystem() {
		return nil
	}
	for _, v := range c.Spec.Volumes {
		if m := (Mount{c, v.Name}); v.HostPath != nil && holdsData(v.HostPath) && m.Writable() {
			paths = append(paths, HostPath{v.Name, v.HostPath.Path, m.OptedOut()})
		}
	}
	return paths
}

func (c *Consumer) isSystem() bool {
	return c.Namespace == metav1.NamespaceSystem || strings.HasPrefix(c.Namespace, "openshift-") ||
		strings.HasPrefix(c.Spec.PriorityClassName, "system-")
}

func holdsData(source *corev1.HostPathVolumeSource) bool {
	special := []corev1.HostPathType{corev1.HostPathSocket, corev1.HostPathCharDev, corev1.HostPathBlockDev}
	if source.Type != nil && slices.Contains(special, *source.Type) || strings.HasSuffix(source.Path, ".sock") {
		return false
	}
	return !slices.ContainsFunc(nodePaths, func(dir string) bool { return strings.HasPrefix(path.Clean(source.Path)+"/", dir+"/") })
}

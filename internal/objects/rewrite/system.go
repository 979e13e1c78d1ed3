package rewrite

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/model/object"
)

// IsSystem reports whether a live object came with the cluster: a system
// namespace, or something in one that no user's tool has written.
func IsSystem(live *object.Object) bool {
	if live.Key.Is(object.Namespace) {
		return IsSystemNamespace(live.Key.Name) || live.Key.Name == metav1.NamespaceDefault
	}
	cameWithCluster := IsSystemNamespace(live.Key.Namespace) || live.Key.Group == object.ClusterRole.Group &&
		(strings.HasPrefix(live.Key.Name, "system:") || strings.HasPrefix(live.Key.Name, "kubeadm:"))
	return cameWithCluster && !writtenBy(live, "kubectl", "helm", "davit", "kustomize", "argocd")
}

// IsSystemNamespace reports whether a namespace is one of Kubernetes' own.
func IsSystemNamespace(name string) bool {
	return name == metav1.NamespaceSystem || name == metav1.NamespacePublic || name == corev1.NamespaceNodeLease
}

// isBootstrapPolicy reports whether o is a role or a binding that every API
// server makes. The label alone does not say so, since a copy keeps it.
func isBootstrapPolicy(o *object.Object) bool {
	if o.Labels["kubernetes.io/bootstrapping"] == "" || o.Key.Group != object.ClusterRole.Group ||
		o.Key.Namespace != "" && !IsSystemNamespace(o.Key.Namespace) {
		return false
	}
	if strings.HasPrefix(o.Key.Name, "system:") {
		return IsSystem(o) || slices.ContainsFunc(o.Managers(), func(m object.Manager) bool { return m.Name == "kube-apiserver" })
	}
	return slices.Contains([]string{"cluster-admin", "admin", "edit", "view", "extension-apiserver-authentication-reader"}, o.Key.Name)
}

func writtenBy(o *object.Object, tools ...string) bool {
	return slices.ContainsFunc(o.Managers(), func(m object.Manager) bool {
		tool, _, _ := strings.Cut(m.Name, "-")
		return slices.Contains(tools, tool)
	})
}

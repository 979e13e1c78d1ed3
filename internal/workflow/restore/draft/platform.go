package draft

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/rewrite"
)

// The tables of what a target's platform owns. Such an object may well differ
// from that of the backup, and the app is none the worse for it.
var (
	platformKinds = []schema.GroupKind{
		object.StorageClass, object.PriorityClass,
		{Group: "storage.k8s.io", Kind: "CSIDriver"},
		{Group: "storage.k8s.io", Kind: "VolumeAttributesClass"},
		{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotClass"},
		{Group: "groupsnapshot.storage.k8s.io", Kind: "VolumeGroupSnapshotClass"},
		{Group: "networking.k8s.io", Kind: "IngressClass"},
		{Group: "gateway.networking.k8s.io", Kind: "GatewayClass"},
		{Group: "node.k8s.io", Kind: "RuntimeClass"},
		{Group: "resource.k8s.io", Kind: "DeviceClass"},
	}
	// platformNamespaces begin the names of the namespaces that distributions make.
	platformNamespaces = []string{"openshift-", "gke-", "gmp-", "calico-system", "tigera-operator", "kube-flannel"}
	// platformLabels and addOns, which are parts of names, tell an add-on in a system
	// namespace or in none, even if kubectl or Helm installed it.
	platformLabels = []string{"addonmanager.kubernetes.io/mode", "kubernetes.io/cluster-service", "eks.amazonaws.com/component",
		"kubernetes.azure.com/managedby"}
	addOns = []string{"coredns", "kube-dns", "node-local-dns", "kube-proxy", "konnectivity", "metrics-server",
		"kindnet", "calico", "cilium", "canal", "flannel", "aws-node", "aws-auth"}
	// injectedDomains are those of the labels and annotations that a platform puts on users' objects.
	injectedDomains = []string{"openshift.io", "cattle.io", "gke.io", "cloud.google.com", "kubernetes.azure.com",
		"pod-security.kubernetes.io"}
)

// PlatformOwns reports whether an object is the cluster's rather than an app's.
func (d *Draft) PlatformOwns(o *object.Object) bool {
	namespace := o.Key.Namespace
	if o.Key.Is(object.Namespace) {
		namespace = o.Key.Name
	}
	switch {
	case rewrite.IsSystem(o), slices.Contains(platformKinds, o.Key.GroupKind()),
		slices.ContainsFunc(platformNamespaces, func(prefix string) bool { return strings.HasPrefix(namespace, prefix) }):
		return true
	case o.Key.Is(object.CustomResourceDefinition):
		// Kubernetes' own extensions, and those that some namespaces merely stand on.
		return o.Annotation("api-approved.kubernetes.io") != "" || d.SomeNamespaces
	case namespace != "" && !rewrite.IsSystemNamespace(namespace):
		return false
	}
	return slices.ContainsFunc(platformLabels, func(label string) bool { return o.Labels[label] != "" }) ||
		slices.ContainsFunc(addOns, func(name string) bool { return strings.Contains(o.Key.Name, name) })
}

// isInjected reports whether a platform or a tool, and no user, sets the label or annotation of this name.
func isInjected(name string) bool {
	domain, _, _ := strings.Cut(name, "/")
	return name == corev1.LastAppliedConfigAnnotation ||
		slices.ContainsFunc(injectedDomains, func(other string) bool { return strings.HasSuffix("."+domain, "."+other) })
}

// tolerate gives the reason, if there is one, why it is no gap to leave a live object with these differences.
func (d *Draft) tolerate(it *Item, live *object.Object, changes []string) string {
	switch protected := d.protect(it, live); {
	case protected != "":
		return "it " + protected
	case d.LeaveChosen:
		return "the policy is none"
	case d.PlatformOwns(live):
		return "it belongs to the target's platform"
	case slices.Equal(changes, []string{"subjects"}) && d.onlyGainedOthers(it, live):
		return "it is shared with namespaces outside this restore"
	case !slices.ContainsFunc(changes, func(path string) bool { return !it.isPlatformsField(path) }):
		return "the target's platform or tools set that"
	}
	return ""
}

// onlyGainedOthers reports whether a live binding has all its stored subjects, and beside them only accounts of other namespaces, such as a clone's.
func (d *Draft) onlyGainedOthers(it *Item, live *object.Object) bool {
	var stored, current rbacv1.RoleBinding
	if it.Object.Decode(&stored) != nil || live.Decode(&current) != nil || d.Item(object.NamespaceKey(live.Key.Namespace)) != nil {
		return false
	}
	kept := slices.DeleteFunc(current.Subjects, func(s rbacv1.Subject) bool {
		return !slices.Contains(stored.Subjects, s) && s.Namespace != "" && d.Item(object.NamespaceKey(s.Namespace)) == nil
	})
	return slices.Equal(kept, stored.Subjects)
}

// isPlatformsField takes for the platform's any label or annotation that a namespace has gained.
func (it *Item) isPlatformsField(path string) bool {
	name, stored, isMetadata := it.metadataAt(path)
	return isMetadata && (isInjected(name) || it.Key.Is(object.Namespace) && !stored)
}

// metadataAt returns the label or annotation at a path, and whether the object to be restored has it.
func (it *Item) metadataAt(path string) (name string, stored, isMetadata bool) {
	values := it.Object.Labels
	if name, isMetadata = strings.CutPrefix(path, "metadata.labels."); !isMetadata {
		name, isMetadata = strings.CutPrefix(path, "metadata.annotations.")
		values = it.Object.Annotations()
	}
	_, stored = values[name]
	return name, stored, isMetadata
}

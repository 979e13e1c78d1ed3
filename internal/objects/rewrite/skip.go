package rewrite

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
)

const (
	ofTheCluster = "belongs to the cluster itself"
	madeAgain    = "is made again by Kubernetes"
)

// VolumeSnapshot is the kind of a user's snapshot of a claim.
var VolumeSnapshot = schema.GroupKind{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}

// skipRules each find some objects that are not restored, of one kind or of any.
// Those that need no code are in package platform.
var skipRules = []struct {
	kind    schema.GroupKind
	reason  string
	applies func(*object.Object) bool
}{
	{reason: "is left from a run of davit", applies: hasLabel(object.TransientLabel)},
	{reason: ofTheCluster, applies: isBootstrapPolicy},
	{reason: ofTheCluster, applies: func(o *object.Object) bool { return slices.Contains(clustersOwn, o.Key) }},
	{object.Endpoints, madeAgain, func(o *object.Object) bool {
		return o.Labels["endpoints.kubernetes.io/managed-by"] == "endpoint-controller" ||
			slices.ContainsFunc(o.Managers(), object.Manager.IsController)
	}},
	{object.Job, "has finished, and must not run again", func(o *object.Object) bool {
		return hasCondition(o, "Complete") || hasCondition(o, "Failed")
	}},
	{object.Lease, "is held by the control plane", func(o *object.Object) bool { return IsSystemNamespace(o.Key.Namespace) }},
	{object.Lease, "is a lock of davit's", hasLabel(object.InventoryLabel)},
	{object.Pod, "has finished, and must not run again", func(o *object.Object) bool {
		phase := corev1.PodPhase(o.Get("status.phase").Str)
		return phase == corev1.PodSucceeded || phase == corev1.PodFailed
	}},
	{object.Secret, "is written by the operator, for its claim", func(o *object.Object) bool {
		return o.Get("type").Str == v1alpha1.ConnectionSecretType
	}},
	{object.Secret, madeAgain, func(o *object.Object) bool {
		account := o.Annotation(corev1.ServiceAccountNameKey)
		return account != "" && object.IsGeneratedName(o.Key.Name, account+"-token-")
	}},
}

var clustersOwn = []object.Key{
	object.NewKey(object.Service, true, "kubernetes", metav1.NamespaceDefault),
	object.NewKey(object.Endpoints, true, "kubernetes", metav1.NamespaceDefault),
	object.NewKey(object.EndpointSlice, true, "kubernetes", metav1.NamespaceDefault),
	object.NewKey(object.ConfigMap, true, "cluster-info", metav1.NamespacePublic),
	object.NewKey(object.ConfigMap, true, "extension-apiserver-authentication", metav1.NamespaceSystem),
	object.NewKey(object.ConfigMap, true, "kube-apiserver-legacy-service-account-token-tracking", metav1.NamespaceSystem),
	object.NewKey(object.ConfigMap, true, "kubeadm-config", metav1.NamespaceSystem),
	object.NewKey(object.ConfigMap, true, "kubelet-config", metav1.NamespaceSystem),
	object.NewKey(object.PriorityClass, false, "system-cluster-critical"),
	object.NewKey(object.PriorityClass, false, "system-node-critical"),
}

// recreatedFrom lists, for a kind, the controllers that make its objects by themselves.
var recreatedFrom = map[schema.GroupKind][]schema.GroupKind{
	object.Pod:                   {object.ReplicaSet, object.StatefulSet, object.DaemonSet, object.Job, object.ReplicationController},
	object.ReplicaSet:            {object.Deployment},
	object.ControllerRevision:    {object.StatefulSet, object.DaemonSet},
	object.PersistentVolumeClaim: {object.Pod},

	{Group: "resource.k8s.io", Kind: "ResourceClaim"}: {object.Pod},
}

// NotRestored says why an object is neither restored nor pruned, as the rest
// of a sentence about it, or returns "".
func NotRestored(o *object.Object, platforms *platform.Table) string {
	return skipOf(o, platforms).Reason
}

// IsAutomatic reports whether the platform made an object by itself, so that nobody will miss it.
func IsAutomatic(o *object.Object, platforms *platform.Table) bool {
	return skipOf(o, platforms).Automatic
}

func skipOf(o *object.Object, platforms *platform.Table) platform.Skip {
	for _, rule := range skipRules {
		if (rule.kind.Empty() || o.Key.Is(rule.kind)) && rule.applies(o) {
			return platform.Skip{Reason: rule.reason, Automatic: rule.reason == madeAgain}
		}
	}
	return platforms.Skips(o)
}

// RecreatedBy returns the controller that makes o again by itself, if there is
// one. Restoring both would double o, or run an operator's bootstrap pod again.
func RecreatedBy(o *object.Object) (object.Key, bool) {
	owner := o.Controller()
	if owner == nil || !slices.Contains(recreatedFrom[o.Key.GroupKind()], object.OwnerKind(*owner)) && !IsOperatorsPod(o) {
		return object.Key{}, false
	}
	return object.NewKey(object.OwnerKind(*owner), true, owner.Name, o.Key.Namespace), true
}

// IsOperatorsPod reports whether o is a pod that a custom resource controls.
func IsOperatorsPod(o *object.Object) bool {
	owner := o.Controller()
	return o.Key.Is(object.Pod) && owner != nil && !cluster.IsBuiltInGroup(object.OwnerKind(*owner).Group)
}

// IsDefaultAccount reports whether key is of the ServiceAccount that every namespace is given.
func IsDefaultAccount(key object.Key) bool {
	return key.Is(object.ServiceAccount) && key.Name == "default"
}

func hasLabel(name string) func(*object.Object) bool {
	return func(o *object.Object) bool { return o.Labels[name] != "" }
}

func hasCondition(o *object.Object, condition string) bool {
	return o.Get(`status.conditions.#(type=="`+condition+`").status`).Str == string(metav1.ConditionTrue)
}

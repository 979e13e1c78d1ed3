package object

import "k8s.io/apimachinery/pkg/runtime/schema"

// Kinds that davit treats specially somewhere.
var (
	ConfigMap             = schema.GroupKind{Kind: "ConfigMap"}
	Endpoints             = schema.GroupKind{Kind: "Endpoints"}
	Event                 = schema.GroupKind{Kind: "Event"}
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	Node                  = schema.GroupKind{Kind: "Node"}
	PersistentVolume      = schema.GroupKind{Kind: "PersistentVolume"}
	PersistentVolumeClaim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Pod                   = schema.GroupKind{Kind: "Pod"}
	ReplicationController = schema.GroupKind{Kind: "ReplicationController"}
	ResourceQuota         = schema.GroupKind{Kind: "ResourceQuota"}
	Secret                = schema.GroupKind{Kind: "Secret"}
	Service               = schema.GroupKind{Kind: "Service"}
	ServiceAccount        = schema.GroupKind{Kind: "ServiceAccount"}

	ControllerRevision = schema.GroupKind{Group: "apps", Kind: "ControllerRevision"}
	DaemonSet          = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	Deployment         = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	ReplicaSet         = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	StatefulSet        = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	CronJob            = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	Job                = schema.GroupKind{Group: "batch", Kind: "Job"}

	ClusterRole        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	ClusterRoleBinding = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"}
	Role               = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "Role"}
	RoleBinding        = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding"}

	APIService               = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	CustomResourceDefinition = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	EndpointSlice            = schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"}
	Lease                    = schema.GroupKind{Group: "coordination.k8s.io", Kind: "Lease"}
	MutatingWebhooks         = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	PriorityClass            = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	StorageClass             = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	ValidatingWebhooks       = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}

	Schedule             = schema.GroupKind{Group: "davit.dev", Kind: "Schedule"}
	ManagedResource      = schema.GroupKind{Group: "davit.dev", Kind: "ManagedResource"}
	ManagedResourceClaim = schema.GroupKind{Group: "davit.dev", Kind: "ManagedResourceClaim"}
	ManagedResourceClass = schema.GroupKind{Group: "davit.dev", Kind: "ManagedResourceClass"}
)

// SystemNamespace is where davit keeps its own objects, unless told otherwise.
const SystemNamespace = "davit-system"

// Marks that davit puts on objects, or reads from them.
const (
	// Prefix begins every label, annotation and finalizer of davit's.
	Prefix = "davit.dev/"
	// TransientLabel is "true" on what davit makes for the length of one run,
	// such as movers. Those are never selected, restored or pruned.
	TransientLabel = Prefix + "transient"
	// InventoryLabel is on the objects that record what davit did, such as an
	// app's inventory. A restore never prunes them.
	InventoryLabel = Prefix + "inventory"
	// ExcludeLabel, when "true", keeps an object out of every selection.
	ExcludeLabel = Prefix + "exclude-from-backup"
	// PruneAnnotation, when "false", holds an object back from every deletion.
	PruneAnnotation = Prefix + "prune"
	// HelmPolicyAnnotation, when "keep", holds an object back from a prune.
	HelmPolicyAnnotation = "helm.sh/resource-policy"
)

package cluster

import "davit.dev/davit/api/v1alpha1"

// davit's kinds for things outside the cluster, which a cluster may not serve.
var (
	ManagedClaims    = Namespaced[v1alpha1.ManagedResourceClaim](davitGroup, davitVersion, "ManagedResourceClaim", "managedresourceclaims")
	ManagedClasses   = ClusterScoped[v1alpha1.ManagedResourceClass](davitGroup, davitVersion, "ManagedResourceClass", "managedresourceclasses")
	ManagedResources = ClusterScoped[v1alpha1.ManagedResource](davitGroup, davitVersion, "ManagedResource", "managedresources")

	davitGroup, davitVersion = v1alpha1.GroupVersion.Group, v1alpha1.GroupVersion.Version
)

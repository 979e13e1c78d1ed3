package dns

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
)

// API decodes what an API server has at a path. Each query asks it anew, so no
// answer is stale.
type API interface {
	Get(ctx context.Context, path string, out any) error
}

// records are what a name stands for. An unknown name has none.
type records struct {
	addresses []string
	alias     string
}

// lookUp resolves [HOST.]SERVICE.NAMESPACE.svc.cluster.local.
func lookUp(ctx context.Context, api API, name string) (records, error) {
	prefix, inCluster := strings.CutSuffix(name, ".svc."+Domain+".")
	labels := strings.Split(prefix, ".")
	invalid := func(label string) bool { return len(validation.IsDNS1123Label(label)) > 0 }
	if !inCluster || len(labels) < 2 || len(labels) > 3 || slices.ContainsFunc(labels, invalid) {
		return records{}, nil
	}
	var host string
	if len(labels) == 3 {
		host, labels = labels[0], labels[1:]
	}
	service, namespace := labels[0], labels[1]

	var services corev1.ServiceList
	err := api.Get(ctx, "/api/v1/namespaces/"+namespace+"/services?fieldSelector=metadata.name="+service, &services)
	if err != nil || len(services.Items) == 0 {
		return records{}, err
	}
	switch spec := services.Items[0].Spec; {
	case spec.ClusterIP == corev1.ClusterIPNone:
		var list discoveryv1.EndpointSliceList
		err := api.Get(ctx, "/apis/discovery.k8s.io/v1/namespaces/"+namespace+"/endpointslices?labelSelector="+discoveryv1.LabelServiceName+"="+service, &list)
		return records{addresses: readyAddresses(list.Items, host)}, err
	case host != "":
		return records{}, nil
	default:
		return records{addresses: spec.ClusterIPs, alias: spec.ExternalName}, nil
	}
}

// readyAddresses returns those of one host, or of all if it is empty.
func readyAddresses(list []discoveryv1.EndpointSlice, host string) (addresses []string) {
	for _, slice := range list {
		for _, e := range slice.Endpoints {
			if ptr.Deref(e.Conditions.Ready, true) && (host == "" || host == ptr.Deref(e.Hostname, "")) {
				addresses = append(addresses, e.Addresses...)
			}
		}
	}
	return addresses
}

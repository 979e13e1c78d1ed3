package tenant

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// verdictLife is how long an address that was outside the cluster is taken to stay so.
const verdictLife = 30 * time.Second

var serviceRanges = cluster.ClusterScoped[networkingv1.ServiceCIDR](networkingv1.GroupName, "v1", "ServiceCIDR", "servicecidrs")

// clusterAddresses asks the API server whose an address is. Ranges alone do not
// tell: on many clouds, pods share a subnet with stores that are not the cluster's.
type clusterAddresses struct {
	client *cluster.Client
	asking singleflight.Group
	// outside has the addresses that were lately found to be outside.
	outside sync.Map
}

// holds reports whether an address is that of one of the cluster's nodes, Services or pods.
func (a *clusterAddresses) holds(ctx context.Context, address netip.Addr) (bool, error) {
	if _, known := a.outside.Load(address); known {
		return false, nil
	}
	// Runs share the answer, so it must not end with the one that asked first.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
	defer cancel()
	held, err, _ := a.asking.Do(address.String(), func() (any, error) {
		held, err := a.ask(ctx, address)
		if !held && err == nil {
			a.outside.Store(address, true)
			time.AfterFunc(verdictLife, func() { a.outside.Delete(address) })
		}
		return held, err
	})
	return held == true, err
}

func (a *clusterAddresses) ask(ctx context.Context, address netip.Addr) (bool, error) {
	// The server selects a pod only by its first address, which is of the family of its node's first.
	pods := cluster.ListOptions{FieldSelector: "status.podIP=" + address.String()}
	held, err := anyHolds(ctx, a.client, cluster.Nodes, cluster.ListOptions{}, address, func(node *corev1.Node) []string {
		if hasSecondFamily(node, address) {
			pods.FieldSelector = ""
		}
		return nodeAddresses(node)
	})
	if held || err != nil {
		return held, err
	}
	held, err = anyHolds(ctx, a.client, serviceRanges, cluster.ListOptions{}, address, func(r *networkingv1.ServiceCIDR) []string { return r.Spec.CIDRs })
	if apierrors.IsNotFound(err) { // Before Kubernetes 1.33.
		// Not externalIPs: a tenant could write another's store there, to shut it out.
		held, err = anyHolds(ctx, a.client, cluster.Services, cluster.ListOptions{}, address, func(s *corev1.Service) []string { return s.Spec.ClusterIPs })
	}
	if held || err != nil {
		return held, err
	}
	return anyHolds(ctx, a.client, cluster.Pods, pods, address, podAddresses)
}

// anyHolds reports whether an address is among those, or in the ranges, of any object of a kind.
func anyHolds[T any](ctx context.Context, c *cluster.Client, kind cluster.Kind[T], options cluster.ListOptions,
	address netip.Addr, addressesOf func(*T) []string,
) (held bool, err error) {
	err = c.List(ctx, kind.Resource, options, func(o *object.Object) error {
		var value T
		err := o.Decode(&value)
		held = held || covers(addressesOf(&value), address)
		return err
	})
	return held, err
}

func covers(entries []string, address netip.Addr) bool {
	return slices.ContainsFunc(entries, func(entry string) bool {
		network, _ := netip.ParsePrefix(entry)
		single, _ := netip.ParseAddr(entry)
		return network.Contains(address) || single == address
	})
}

func nodeAddresses(node *corev1.Node) []string {
	entries := slices.Clone(node.Spec.PodCIDRs)
	for _, own := range node.Status.Addresses {
		entries = append(entries, own.Address)
	}
	return entries
}

// hasSecondFamily reports whether a node has two IP families, of which an address's is the second.
func hasSecondFamily(node *corev1.Node, address netip.Addr) bool {
	var same []bool
	for _, entry := range node.Status.Addresses {
		if own, err := netip.ParseAddr(entry.Address); err == nil {
			same = append(same, own.Is4() == address.Is4())
		}
	}
	return slices.Index(same, true) > 0
}

func podAddresses(pod *corev1.Pod) (entries []string) {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil // It has given them back.
	}
	for _, own := range pod.Status.PodIPs {
		entries = append(entries, own.IP)
	}
	return entries
}

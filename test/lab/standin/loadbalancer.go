package standin

import (
	"context"
	"errors"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// assignAddresses is all that a load balancer takes: kube-proxy serves the
// address. A Service with a loadBalancerClass is left pending.
func (c *controller) assignAddresses(ctx context.Context) error {
	pool, err := netip.ParsePrefix(c.LoadBalancers)
	if err != nil {
		return err
	}
	services, err := list[corev1.Service](ctx, c.api, servicesPath)
	taken := map[string]bool{}
	for _, s := range services {
		for _, ingress := range s.Status.LoadBalancer.Ingress {
			taken[ingress.IP] = true
		}
	}
	next := pool.Addr().Next()
	for _, s := range services {
		if s.Spec.Type != corev1.ServiceTypeLoadBalancer || s.Spec.LoadBalancerClass != nil || len(s.Status.LoadBalancer.Ingress) > 0 {
			continue
		}
		for taken[next.String()] {
			next = next.Next()
		}
		if !pool.Contains(next) {
			return errors.New("no load balancer address is free")
		}
		taken[next.String()] = true
		s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: next.String()}}
		err = errors.Join(err, c.api.setStatus(ctx, "/api/v1/namespaces/"+s.Namespace+"/services/"+s.Name, s.Status))
	}
	return err
}

package standin

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"davit.dev/davit/test/lab/firewall"
)

const (
	policiesPath   = "/apis/networking.k8s.io/v1/networkpolicies"
	podsPath       = "/api/v1/pods"
	namespacesPath = "/api/v1/namespaces"
	nodesPath      = "/api/v1/nodes"
)

// A Firewall is the packet filter of one node.
type Firewall struct {
	firewall.Node
	// Restore gives rules to iptables-restore --noflush on the node.
	Restore func(rules string) error
}

// EnforcePolicies keeps the nodes' firewalls true to the NetworkPolicies, as a
// network plugin does, until ctx ends.
func EnforcePolicies(ctx context.Context, api *Client, firewalls []Firewall) {
	applied := make([]string, len(firewalls))
	pass := func(ctx context.Context) error {
		cluster, err := readNetwork(ctx, api)
		if err != nil {
			return err
		}
		for i, f := range firewalls {
			rules, err := cluster.Rules(f.Node)
			if err == nil && rules != applied[i] {
				err = f.Restore(rules)
			}
			if err != nil {
				return fmt.Errorf("the firewall of %s: %w", f.Name, err)
			}
			applied[i] = rules
		}
		return nil
	}
	(&controller{api: api}).loop(ctx, pass, policiesPath, podsPath, namespacesPath, nodesPath)
}

func readNetwork(ctx context.Context, api *Client) (c firewall.Cluster, err error) {
	// Most of the time there is no policy, and pods change often.
	if c.Policies, err = list[networkingv1.NetworkPolicy](ctx, api, policiesPath); err != nil || len(c.Policies) == 0 {
		return c, err
	}
	var errs [3]error
	c.Pods, errs[0] = list[corev1.Pod](ctx, api, podsPath)
	c.Namespaces, errs[1] = list[corev1.Namespace](ctx, api, namespacesPath)
	c.Nodes, errs[2] = list[corev1.Node](ctx, api, nodesPath)
	return c, errors.Join(errs[:]...)
}

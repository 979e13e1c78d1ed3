// Package firewall turns NetworkPolicies into the iptables rules of one node.
//
// The rules are in the mangle table's FORWARD chain. kube-proxy has by then put a
// pod's address in place of a Service's, and has not yet masqueraded the source.
// Traffic between a pod and its own node is not forwarded, so it always passes.
package firewall

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// IgnoreLabel with the value "true", on a Node or a Namespace, makes policies do
// nothing for the pods there, as under a network plugin that lacks them.
const IgnoreLabel = "lab.davit.dev/ignore-network-policy"

// Cluster is all that the rules depend on.
type Cluster struct {
	Policies   []networkingv1.NetworkPolicy
	Pods       []corev1.Pod
	Namespaces []corev1.Namespace
	Nodes      []corev1.Node
}

// A Node has a name, and a range from which its pods get their addresses.
type Node struct{ Name, Pods string }

type direction struct {
	policyType networkingv1.PolicyType
	chain      string
	// own and peer are the ends of a packet, as iptables names them.
	own, peer string
}

var (
	egress  = direction{networkingv1.PolicyTypeEgress, "LAB-EGRESS", "src", "dst"}
	ingress = direction{networkingv1.PolicyTypeIngress, "LAB-INGRESS", "dst", "src"}
)

const header = `*mangle
:LAB-EGRESS - [0:0]
:LAB-INGRESS - [0:0]
-F FORWARD
-A FORWARD -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
-A FORWARD -j LAB-EGRESS
-A FORWARD -j LAB-INGRESS
`

// Rules returns the input for iptables-restore --noflush on a node.
func (c Cluster) Rules(node Node) (string, error) {
	b := &builder{Cluster: c}
	if !slices.ContainsFunc(c.Nodes, func(n corev1.Node) bool { return n.Name == node.Name && n.Labels[IgnoreLabel] == "true" }) {
		b.writeChain(node, egress)
		b.writeChain(node, ingress)
	}
	return header + b.rules.String() + "COMMIT\n", b.err
}

type builder struct {
	Cluster
	rules strings.Builder
	err   error
}

func (b *builder) writeChain(node Node, d direction) {
	add := func(words ...string) {
		fmt.Fprintln(&b.rules, "-A", d.chain, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	var unisolated []string
	starting := false
	for _, pod := range b.Pods {
		if pod.Spec.NodeName != node.Name || !onPodNetwork(pod) {
			continue
		}
		allowed, isolated := b.allowed(pod, d)
		own := address(d.own, pod.Status.PodIP)
		switch {
		case pod.Status.PodIP == "":
			starting = starting || isolated
		case isolated:
			// No policy keeps a pod from itself.
			for _, match := range append(allowed, address(d.peer, pod.Status.PodIP)) {
				add(own, match, "-j RETURN")
			}
			add(own, "-j DROP")
		default:
			unisolated = append(unisolated, own)
		}
	}
	// A pod runs before its status shows its address, and must be isolated from the first packet.
	if starting {
		for _, own := range unisolated {
			add(own, "-j RETURN")
		}
		add(address(d.own, node.Pods), "-j DROP")
	}
}

// allowed returns a match for each kind of packet that a pod's policies let through.
func (b *builder) allowed(pod corev1.Pod, d direction) (matches []string, isolated bool) {
	if b.namespaceLabels(pod.Namespace)[IgnoreLabel] == "true" {
		return nil, false
	}
	for _, policy := range b.Policies {
		spec := policy.Spec
		if policy.Namespace != pod.Namespace || !slices.Contains(spec.PolicyTypes, d.policyType) || !b.selects(&spec.PodSelector, pod.Labels) {
			continue
		}
		isolated = true
		if d == ingress {
			for _, rule := range spec.Ingress {
				matches = append(matches, b.matches(pod, d, rule.From, rule.Ports)...)
			}
			continue
		}
		for _, rule := range spec.Egress {
			matches = append(matches, b.matches(pod, d, rule.To, rule.Ports)...)
		}
	}
	return matches, isolated
}

// A peer is a match for addresses, with the pods that have them.
type peer struct {
	match string
	pods  []corev1.Pod
}

func (b *builder) matches(pod corev1.Pod, d direction, from []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) (matches []string) {
	for _, p := range b.peers(pod.Namespace, d, from) {
		if len(ports) == 0 {
			matches = append(matches, p.match)
		}
		for _, port := range ports {
			switch {
			case port.Port == nil || port.Port.Type == intstr.Int:
				matches = append(matches, p.match+" "+numberedPort(port))
			case d == ingress:
				if match, ok := namedPort(port, pod); ok {
					matches = append(matches, p.match+" "+match)
				}
			default:
				for _, server := range p.pods {
					if match, ok := namedPort(port, server); ok {
						matches = append(matches, address(d.peer, server.Status.PodIP)+" "+match)
					}
				}
			}
		}
	}
	return matches
}

func (b *builder) peers(namespace string, d direction, specs []networkingv1.NetworkPolicyPeer) (peers []peer) {
	reachable := slices.DeleteFunc(slices.Clone(b.Pods), func(p corev1.Pod) bool { return !onPodNetwork(p) || p.Status.PodIP == "" })
	if len(specs) == 0 {
		return []peer{{pods: reachable}}
	}
	for _, spec := range specs {
		if spec.IPBlock != nil {
			if match, ok := b.block(d.peer, *spec.IPBlock); ok {
				peers = append(peers, peer{match: match})
			}
			continue
		}
		for _, pod := range reachable {
			inNamespace := pod.Namespace == namespace
			if spec.NamespaceSelector != nil {
				inNamespace = b.selects(spec.NamespaceSelector, b.namespaceLabels(pod.Namespace))
			}
			if inNamespace && (spec.PodSelector == nil || b.selects(spec.PodSelector, pod.Labels)) {
				peers = append(peers, peer{address(d.peer, pod.Status.PodIP), []corev1.Pod{pod}})
			}
		}
	}
	return peers
}

// block has no match for an IPv6 range, since the lab has no such address.
func (b *builder) block(end string, block networkingv1.IPBlock) (match string, ok bool) {
	if strings.Contains(block.CIDR, ":") {
		return "", false
	}
	match = address(end, block.CIDR)
	for _, except := range block.Except {
		prefix, err := netip.ParsePrefix(except)
		if err != nil {
			b.err = errors.Join(b.err, err)
			return "", false
		}
		first := prefix.Masked().Addr()
		last := first.As4()
		binary.BigEndian.PutUint32(last[:], binary.BigEndian.Uint32(last[:])|^uint32(0)>>prefix.Bits())
		match += fmt.Sprintf(" -m iprange ! --%s-range %s-%s", end, first, netip.AddrFrom4(last))
	}
	return match, true
}

func numberedPort(port networkingv1.NetworkPolicyPort) string {
	match := "-p " + strings.ToLower(string(protocol(port)))
	if port.Port != nil {
		match += " --dport " + port.Port.String()
	}
	if port.EndPort != nil {
		match += fmt.Sprint(":", *port.EndPort)
	}
	return match
}

func namedPort(port networkingv1.NetworkPolicyPort, server corev1.Pod) (match string, ok bool) {
	for _, container := range slices.Concat(server.Spec.Containers, server.Spec.InitContainers) {
		for _, p := range container.Ports {
			if p.Name == port.Port.StrVal && cmp.Or(p.Protocol, corev1.ProtocolTCP) == protocol(port) {
				port.Port = new(intstr.FromInt32(p.ContainerPort))
				return numberedPort(port), true
			}
		}
	}
	return "", false
}

func protocol(port networkingv1.NetworkPolicyPort) corev1.Protocol {
	if port.Protocol == nil {
		return corev1.ProtocolTCP
	}
	return *port.Protocol
}

func (b *builder) selects(selector *metav1.LabelSelector, set labels.Set) bool {
	s, err := metav1.LabelSelectorAsSelector(selector)
	b.err = errors.Join(b.err, err)
	return err == nil && s.Matches(set)
}

func (b *builder) namespaceLabels(name string) labels.Set {
	for _, ns := range b.Namespaces {
		if ns.Name == name {
			return ns.Labels
		}
	}
	return nil
}

// onPodNetwork is false for a pod that has ended, whose address may be another's by now.
func onPodNetwork(pod corev1.Pod) bool {
	return !pod.Spec.HostNetwork && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func address(end, value string) string { return "--" + end + " " + value }

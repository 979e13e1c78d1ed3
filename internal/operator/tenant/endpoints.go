package tenant

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
)

const dialTimeout = 30 * time.Second

// metadataRanges are where clouds serve a machine's identity, beyond the link-local ranges.
var metadataRanges = []netip.Prefix{
	netip.MustParsePrefix("fd00:ec2::/32"),      // AWS
	netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud
	netip.MustParsePrefix("168.63.129.16/32"),   // Azure
	netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud
}

// nat64 addresses end in the IPv4 address that they lead to.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

var hostPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Endpoints decides which addresses a resource may make the operator connect
// to. Link-local and metadata addresses are always refused. With an allow-list,
// so is all that it lacks. Without one, loopback and the cluster's own addresses are.
type Endpoints struct {
	allowed []endpointRule
	// inCluster, if set, knows the cluster's own addresses.
	inCluster func(context.Context, netip.Addr) (bool, error)
	// exempt lifts all but the rule on link-local and metadata addresses.
	exempt bool
}

// AdminEndpoints is for what the cluster's admin has configured.
func AdminEndpoints() *Endpoints { return &Endpoints{exempt: true} }

// Around returns endpoints that know the addresses of the client's cluster.
func (e *Endpoints) Around(c *cluster.Client) *Endpoints {
	return &Endpoints{allowed: e.allowed, inCluster: (&clusterAddresses{client: c}).holds}
}

// endpointRule has either a host or a network. An empty port is any.
type endpointRule struct {
	host    string
	network netip.Prefix
	port    string
}

// AllowEndpoints reads an allow-list of hosts, *.domains and addresses, each
// with an optional port, and CIDR ranges.
func AllowEndpoints(list []string) (*Endpoints, error) {
	e := &Endpoints{}
	for _, entry := range list {
		rule, ok := parseRule(strings.ToLower(strings.TrimSpace(entry)))
		if !ok {
			return nil, report.Refusef("the allowed endpoint %q is not understood; write it like s3.example.com, *.example.com:443 or 10.0.0.0/8", entry)
		}
		e.allowed = append(e.allowed, rule)
	}
	return e, nil
}

func parseRule(entry string) (endpointRule, bool) {
	if network, err := netip.ParsePrefix(entry); err == nil {
		return endpointRule{network: network}, true
	}
	host, port, err := net.SplitHostPort(entry)
	if err != nil {
		host, port = entry, ""
	} else if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return endpointRule{}, false
	}
	if address, err := netip.ParseAddr(host); err == nil {
		return endpointRule{network: netip.PrefixFrom(address, address.BitLen()), port: port}, true
	}
	return endpointRule{host: host, port: port}, hostPattern.MatchString(host)
}

func (r endpointRule) matches(host, port string, address netip.Addr) bool {
	if r.port != "" && r.port != port {
		return false
	}
	if domain, wild := strings.CutPrefix(r.host, "*"); wild {
		return strings.HasSuffix(host, domain)
	}
	if r.host != "" {
		return r.host == host
	}
	// While the address is unknown, any network may turn out to hold it.
	return !address.IsValid() || r.network.Contains(address)
}

// check judges a connection to host, which is at address if that is valid.
func (e *Endpoints) check(host, port string, address netip.Addr) error {
	address = address.Unmap().WithZone("")
	if isMachineLocal(destination(address)) {
		return report.Refusef("the endpoint %s is a link-local or metadata address, which the operator never connects to; name the service's own address", host)
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	if len(e.allowed) == 0 && !e.exempt && destination(address).IsLoopback() {
		return refuseInside(host, port, "the operator's own loopback")
	}
	if len(e.allowed) > 0 && !slices.ContainsFunc(e.allowed, func(r endpointRule) bool { return r.matches(name, port, address) }) {
		return report.Refusef("the endpoint %s is not on the operator's allow-list; ask the cluster's admin to add it to --allowed-endpoints", net.JoinHostPort(host, port))
	}
	return nil
}

// admit is check for the address of a socket, and asks the cluster about it too.
func (e *Endpoints) admit(ctx context.Context, host, port string, address netip.Addr) error {
	if err := e.check(host, port, address); err != nil || len(e.allowed) > 0 || e.inCluster == nil {
		return err
	}
	inside, err := e.inCluster(ctx, destination(address))
	switch {
	case apierrors.IsForbidden(err):
		return report.Refusef("the operator cannot tell whether the endpoint %s is inside the cluster: %w; "+
			"ask the cluster's admin to upgrade its role, or to set --allowed-endpoints", host, err)
	case err != nil:
		return fmt.Errorf("find out whether the endpoint %s is inside the cluster: %w", host, err)
	case inside:
		return refuseInside(host, port, "one of the cluster's own pods, Services or nodes")
	}
	return nil
}

func refuseInside(host, port, what string) error {
	return report.Refusef("the endpoint %s leads to %s; ask the cluster's admin to add it to --allowed-endpoints", net.JoinHostPort(host, port), what)
}

// destination undoes the ways of writing an IPv4 address as an IPv6 one.
func destination(address netip.Addr) netip.Addr {
	if address = address.Unmap().WithZone(""); nat64.Contains(address) {
		return netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address
}

func isMachineLocal(address netip.Addr) bool {
	return address.IsLinkLocalUnicast() || address.IsMulticast() || address.IsUnspecified() ||
		slices.ContainsFunc(metadataRanges, func(r netip.Prefix) bool { return r.Contains(address) })
}

// Check refuses what can be told from a URL alone. It makes no connection.
func (e *Endpoints) Check(endpoint *url.URL) error {
	port := endpoint.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[endpoint.Scheme]
	}
	address, _ := netip.ParseAddr(endpoint.Hostname())
	return e.check(endpoint.Hostname(), port, address)
}

// Dial connects if the endpoint is allowed. It judges the very address that
// the socket is about to use, so neither a redirect nor a name whose address
// changes gets past it.
func (e *Endpoints) Dial(ctx context.Context, network, endpoint string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		return nil, err
	}
	return e.dialAs(ctx, network, endpoint, host, port)
}

// DialStore is Dial for the client of one store, and knows it by the host in its
// location. For the large clouds, the client dials other names that it derives
// from that one, such as BUCKET.s3.dualstack.REGION.amazonaws.com.
func (e *Endpoints) DialStore(location *url.URL) func(ctx context.Context, network, endpoint string) (net.Conn, error) {
	return func(ctx context.Context, network, endpoint string) (net.Conn, error) {
		_, port, err := net.SplitHostPort(endpoint)
		if err != nil {
			return nil, err
		}
		return e.dialAs(ctx, network, endpoint, location.Hostname(), port)
	}
}

func (e *Endpoints) dialAs(ctx context.Context, network, endpoint, host, port string) (net.Conn, error) {
	if err := e.check(host, port, netip.Addr{}); err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: dialTimeout, ControlContext: func(ctx context.Context, _, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return fmt.Errorf("the endpoint %s has no IP address: %w", endpoint, err)
		}
		return e.admit(ctx, host, port, target.Addr())
	}}
	return dialer.DialContext(ctx, network, endpoint)
}

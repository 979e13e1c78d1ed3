package copier

import (
	"cmp"
	"net"
	"time"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/transfer"
	"davit.dev/davit/internal/workflow/migrate/settings"
)

// chooseEndpoint returns the type to try first.
func chooseEndpoint(config settings.Config, destination string, servesRoutes bool) (settings.EndpointType, error) {
	fallback := settings.PortForward
	if servesRoutes {
		fallback = settings.Route
	}
	switch kind := cmp.Or(config.Endpoint, fallback); {
	case kind == settings.Route && !servesRoutes:
		return kind, report.Errorf("%s does not serve Routes: choose another %s, such as NodePort or PortForward",
			destination, report.Setting("endpointType"))
	case kind == settings.PortForward && config.EndpointAddress != "":
		return kind, report.Errorf("a PortForward endpoint has no address: give %s with %s",
			report.Setting("endpointType"), report.Setting("endpointAddress"))
	default:
		return kind, nil
	}
}

const (
	addressTimeout = 5 * time.Minute
	connectTimeout = 2 * time.Minute
	// balancerLag is how long a cloud's load balancer may have an address before its name resolves and its targets count as healthy.
	balancerLag = 15 * time.Minute
	// trialTimeout is for a Route that was not asked for, since there is another way.
	trialTimeout = 20 * time.Second
)

// An attempt is one way to connect, with how long it may take to get an address and to carry a first connection.
type attempt struct {
	kind                      settings.EndpointType
	forAddress, forConnection time.Duration
}

// attemptsFrom returns the ways to try, in order.
func attemptsFrom(kind settings.EndpointType, config settings.Config) []attempt {
	if chosen := config.Endpoint != "" || config.EndpointAddress != ""; kind == settings.Route && !chosen {
		return []attempt{{kind, trialTimeout, trialTimeout}, {settings.PortForward, addressTimeout, connectTimeout}}
	}
	if timeout := config.Movers.StartTimeout(); kind == settings.LoadBalancer {
		return []attempt{{kind, timeout, min(timeout, balancerLag)}}
	}
	return []attempt{{kind, addressTimeout, connectTimeout}}
}

// reachedAt returns an endpoint as it is reached through the user's HOST[:PORT].
func reachedAt(e transfer.Endpoint, address string) transfer.Endpoint {
	if address == "" {
		return e
	}
	if _, _, err := net.SplitHostPort(address); err != nil {
		_, port, _ := net.SplitHostPort(e.Addresses[0])
		address = net.JoinHostPort(address, port)
	}
	return transfer.Endpoint{Addresses: []string{address}, ServerName: e.ServerName}
}

package mover

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"davit.dev/davit/internal/volumes/session"
	"davit.dev/davit/internal/volumes/tunnel"
)

var tunnelLog = log.New(os.Stderr, "", 0)

// A TunnelServer takes TLS connections from one TunnelClient, and joins them to Backend.
type TunnelServer struct {
	Listen   string          `json:"listen"`
	Backend  string          `json:"backend"`
	Identity tunnel.Identity `json:"identity"`
}

// Start returns the address on which the server listens until the session ends.
func (t TunnelServer) Start(ctx context.Context, s *session.Session) (string, error) {
	return opTunnelServer.Call(ctx, s, t, session.Exchange{})
}

func serveTunnel(ctx context.Context, davit *session.Peer, t TunnelServer) (string, error) {
	return listen(davit, t.Listen, func(listener net.Listener) error {
		return tunnel.Serve(ctx, listener, t.Identity, tunnel.TCP(t.Backend), tunnelLog)
	})
}

// A TunnelClient carries the connections that it takes on loopback to a TunnelServer.
type TunnelClient struct {
	Listen   string          `json:"listen"`
	Identity tunnel.Identity `json:"identity"`
	// Addresses may reach the server; the first that does is used. With none,
	// the client waits on RelayPort of loopback to be relayed.
	Addresses  []string `json:"addresses,omitempty"`
	RelayPort  int      `json:"relayPort,omitempty"`
	ServerName string   `json:"serverName,omitempty"`
	// Timeout is how long the first connection may take to work.
	Timeout time.Duration `json:"timeout"`
}

// Start waits until the client has reached the server, and returns the address
// on which it listens until the session ends.
func (t TunnelClient) Start(ctx context.Context, s *session.Session) (string, error) {
	return opTunnelClient.Call(ctx, s, t, session.Exchange{})
}

func forwardTunnel(ctx context.Context, davit *session.Peer, t TunnelClient) (string, error) {
	var dialers []tunnel.Dialer
	for _, address := range t.Addresses {
		dialers = append(dialers, tunnel.TCP(address))
	}
	if len(dialers) == 0 {
		relayed, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: t.RelayPort})
		if err != nil {
			return "", err
		}
		context.AfterFunc(ctx, func() { _ = relayed.Close() })
		dialers = append(dialers, tunnel.Reverse(relayed))
	}
	client, err := t.firstToConnect(ctx, dialers)
	if err != nil {
		return "", err
	}
	return listen(davit, t.Listen, func(listener net.Listener) error { return client.Forward(ctx, listener, tunnelLog) })
}

// firstToConnect keeps trying, since routers and load balancers take a while
// to learn of a new backend, and may show their own certificate until then.
func (t TunnelClient) firstToConnect(ctx context.Context, dialers []tunnel.Dialer) (client tunnel.Client, _ error) {
	var failures []error
	// A try is not cut short by the timeout, so that its failure says what is wrong.
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, t.Timeout, true, func(context.Context) (bool, error) {
		failures = nil
		for _, dial := range dialers {
			client = tunnel.Client{Identity: t.Identity, Dial: dial, ServerName: t.ServerName}
			conn, err := client.Connect(ctx)
			if err == nil {
				_ = conn.Close()
				return true, nil
			}
			failures = append(failures, err)
		}
		return false, nil
	})
	if err != nil {
		return client, session.Errorf(session.Unreachable, "%v", errors.Join(failures...))
	}
	return client, nil
}

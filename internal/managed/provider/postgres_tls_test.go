package provider

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
)

func TestPostgresSaysNothingToAServerThatItCannotVerify(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // Only for its certificate, which is for example.com.
	certified.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}))
	for _, c := range []struct {
		name, host, sslMode, caCert string
		offersTLS, greeted          bool
	}{
		{name: "no TLS", host: "example.com"},
		{name: "unknown authority", host: "example.com", offersTLS: true},
		{name: "another name", host: "other.example", caCert: authority, offersTLS: true},
		{name: "verified", host: "example.com", caCert: authority, offersTLS: true, greeted: true},
		{name: "told not to verify", host: "example.com", sslMode: "require", offersTLS: true, greeted: true},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		greeting := make(chan string, 1)
		go func() { greeting <- hear(listener, c.offersTLS, certified.TLS.Certificates) }()
		d, err := newDatabase(&v1alpha1.PostgresProvider{Endpoint: c.host + ":5432", SSLMode: c.sslMode}, "orders", Access{
			Admin: Values{"username": "boss", "password": "hush", "caCert": c.caCert},
			Dial:  dialOnly(listener),
		})
		if err != nil {
			t.Fatal(err)
		}
		_, err = d.Exists(t.Context())
		if heard := <-greeting; strings.Contains(heard, "boss") != c.greeted || err == nil || strings.Contains(err.Error(), "caCert") == c.greeted {
			t.Errorf("%s: the server heard %q: %v", c.name, heard, err)
		}
	}
}

// dialOnly reaches the listener, whatever is asked for.
func dialOnly(listener net.Listener) Dialer {
	return func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
}

// hear answers one client's request for TLS, and returns what it says next.
func hear(listener net.Listener, offersTLS bool, certificates []tls.Certificate) string {
	defer listener.Close()
	connection, err := listener.Accept()
	if err != nil {
		return ""
	}
	defer connection.Close()
	_, _ = io.CopyN(io.Discard, connection, 8)
	if offersTLS {
		_, _ = io.WriteString(connection, "S")
		connection = tls.Server(connection, &tls.Config{Certificates: certificates})
	} else {
		_, _ = io.WriteString(connection, "N")
	}
	heard := make([]byte, 1024)
	n, _ := connection.Read(heard)
	return string(heard[:n])
}

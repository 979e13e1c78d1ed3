package rsync

import (
	"encoding/gob"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

// Each new connection costs a TLS handshake, and perhaps two port-forwards.
func TestCallsShareAConnection(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = gob.NewEncoder(w).Encode(reply{Done: true, Checksums: make([]checksum, batchFiles)})
	}))
	var connections atomic.Int32
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	r := newRemote(server.Listener.Addr().String(), "token", "data")
	for range 20 {
		if _, err := r.call(t.Context(), "checksum", nil, nil); err != nil {
			t.Fatal(err)
		}
	}
	if n := connections.Load(); n != 1 {
		t.Errorf("20 calls took %d connections", n)
	}
}

// Package relaytest stands in for a load balancer that drops connections.
package relaytest

import (
	"io"
	"net"
	"sync/atomic"
)

// ResetEach relays a listener's connections to backend until it is closed, and
// resets each once it has carried limit bytes there. It returns their total so far.
func ResetEach(listener net.Listener, backend string, limit int64) *atomic.Int64 {
	carried := new(atomic.Int64)
	relay := func(in net.Conn) {
		defer in.Close()
		out, err := net.Dial("tcp", backend)
		if err != nil {
			return
		}
		defer out.Close()
		go func() { _, _ = io.Copy(in, out); _ = in.Close() }()
		n, _ := io.CopyN(out, in, limit)
		carried.Add(n)
		_ = in.(*net.TCPConn).SetLinger(0)
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(in)
		}
	}()
	return carried
}

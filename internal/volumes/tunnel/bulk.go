package tunnel

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
)

const (
	bufferSize = 256 << 10
	// largestRecord is that of TLS 1.3, with its header.
	largestRecord = 5 + 16<<10 + 256
)

// A bulkConn moves many TLS records with one system call. crypto/tls makes one
// for each 16 KiB, which costs more than the encryption.
type bulkConn struct {
	*tls.Conn
	wire *wire
}

func secure(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *bulkConn {
	w := &wire{Conn: raw, in: bufio.NewReaderSize(raw, bufferSize)}
	return &bulkConn{side(w, config), w}
}

// Read goes on for as long as another record has arrived whole.
func (c *bulkConn) Read(p []byte) (n int, err error) {
	for {
		more, err := c.Conn.Read(p[n:])
		if n += more; err != nil || n == len(p) || c.wire.in.Buffered() < largestRecord {
			return n, err
		}
	}
}

func (c *bulkConn) Write(p []byte) (int, error) {
	c.wire.hold()
	n, err := c.Conn.Write(p)
	if sendErr := c.wire.release(); sendErr != nil {
		return 0, sendErr
	}
	return n, err
}

// Close does not wait behind a write that the peer is not taking.
func (c *bulkConn) Close() error {
	if !c.wire.mu.TryLock() {
		return c.wire.Close()
	}
	c.wire.mu.Unlock()
	return c.Conn.Close()
}

// wire is the connection under TLS.
type wire struct {
	net.Conn
	in *bufio.Reader

	mu      sync.Mutex // TLS also writes as it reads and closes
	holding bool
	held    []byte
}

func (w *wire) Read(p []byte) (int, error) { return w.in.Read(p) }

func (w *wire) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.holding {
		return w.Conn.Write(p)
	}
	w.held = append(w.held, p...)
	return len(p), nil
}

func (w *wire) hold() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = true
}

func (w *wire) release() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, err := w.Conn.Write(w.held)
	w.holding, w.held = false, w.held[:0]
	return err
}

package session

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
)

// window is how many frames may be sent and not yet taken. Each end can
// therefore always drain the stream, however slow its disk or store: an exec
// stream that is left unread misses its pings and is dropped.
const window = 8

// A Sender sends one frame of data. The slice begins with HeaderSize bytes of
// room, so that the payload is not copied. Several goroutines may call it.
type Sender func(ctx context.Context, frame []byte) error

// A Receiver returns the next frame of data, which the caller releases.
type Receiver func(ctx context.Context) (*Buffer, error)

// conn is either end of a session. One goroutine may receive while others send.
type conn struct {
	writing sync.Mutex
	w       io.Writer

	unacked  chan struct{}
	incoming chan frame
	ended    chan struct{} // closed when reading stops, with readErr set
	readErr  error
}

// newConn reads r until it ends or ctx does.
func newConn(ctx context.Context, r io.Reader, w io.Writer) *conn {
	c := &conn{w: w, unacked: make(chan struct{}, window), incoming: make(chan frame, window), ended: make(chan struct{})}
	go func() {
		c.readErr = c.readFrames(ctx, r)
		close(c.incoming)
		close(c.ended)
	}()
	return c
}

func (c *conn) readFrames(ctx context.Context, r io.Reader) error {
	for {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		switch f.kind {
		case frameHeartbeat:
			f.payload.Release()
		case frameAck:
			f.payload.Release()
			select {
			case <-c.unacked:
			default:
				return ErrGarbled
			}
		default:
			select {
			case c.incoming <- f:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
}

func (c *conn) receive(ctx context.Context) (frame, error) {
	select {
	case f, ok := <-c.incoming:
		if !ok {
			return frame{}, c.readErr
		}
		// If this fails the stream has ended, and the frames that did arrive say why.
		_ = c.write(ackFrame)
		return f, nil
	case <-ctx.Done():
		return frame{}, context.Cause(ctx)
	}
}

func (c *conn) send(ctx context.Context, kind frameKind, b []byte) error {
	seal(kind, b)
	select {
	case c.unacked <- struct{}{}:
		return c.write(b)
	case <-c.ended:
		return c.readErr
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *conn) sendData(ctx context.Context, b []byte) error { return c.send(ctx, frameData, b) }

func (c *conn) sendMessage(ctx context.Context, kind frameKind, message any) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return fmt.Errorf("encode a message: %w", err)
	}
	return c.send(ctx, kind, append(make([]byte, HeaderSize), payload...))
}

func (c *conn) write(sealed []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if _, err := c.w.Write(sealed); err != nil {
		return ErrCut
	}
	return nil
}

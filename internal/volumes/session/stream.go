package session

import (
	"context"
	"io"
)

// A Stream reaches a mover that serves it. A TCP or TLS connection is one.
type Stream interface {
	io.ReadWriteCloser
	// CloseWrite ends the mover's input, and leaves its output to be read.
	CloseWrite() error
}

// A Dialer opens a new Stream to one mover.
type Dialer interface {
	Dial(ctx context.Context) (Stream, error)
}

// A Command is a Dialer that runs a mover on the given streams, until it exits
// or ctx ends. An exec of `davit mover` in a pod is one.
type Command func(ctx context.Context, stdin io.Reader, stdout io.Writer) error

// Dial starts the command. If that fails, then so does reading the stream.
func (run Command) Dial(ctx context.Context) (Stream, error) {
	ctx, stop := context.WithCancel(ctx)
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	p := &process{PipeReader: output, PipeWriter: input, stop: stop, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = stdout.CloseWithError(run(ctx, stdin, stdout))
		_ = stdin.Close()
	}()
	return p, nil
}

type process struct {
	*io.PipeReader
	*io.PipeWriter
	stop   context.CancelFunc
	exited chan struct{}
}

func (p *process) CloseWrite() error { return p.PipeWriter.Close() }

// Close returns once the command has ended.
func (p *process) Close() error {
	p.stop()
	_, _ = p.PipeWriter.Close(), p.PipeReader.Close()
	<-p.exited
	return nil
}

package mover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"davit.dev/davit/internal/volumes/session"
)

// A mover's container does no work itself. Its first process only keeps it
// running, so that davit can start sessions in it.

// Idle gives up when it has long been alone in the container, so that the pod of a
// killed run lets go of its volume even if no later run sweeps it up. patience is
// how long a live run may wait for something else before it uses this mover.
func Idle(ctx context.Context, patience time.Duration) error {
	timeout := patience + 2*time.Hour
	lastUsed := time.Now()
	abandoned := func(context.Context) (bool, error) {
		if processes, _ := filepath.Glob("/proc/[0-9]*"); len(processes) != 1 {
			lastUsed = time.Now()
		}
		return time.Since(lastUsed) >= timeout, nil
	}
	if wait.Interrupted(wait.PollUntilContextCancel(ctx, time.Minute, false, abandoned)) {
		return nil
	}
	return fmt.Errorf("no davit has used this mover for %s; its pod can be deleted", timeout)
}

// AwaitGate returns once OpenGate has been called with the same file. As an init
// container it holds an application back, and passes at once when it runs again.
func AwaitGate(ctx context.Context, file string) error {
	open := func(context.Context) (bool, error) {
		_, err := os.Stat(file)
		return err == nil, nil
	}
	if wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, open) != nil {
		return errors.New("stopped before the restore had filled the pod's volumes")
	}
	return nil
}

// OpenGate lets AwaitGate return. That ends the container, perhaps before it has replied.
func OpenGate(ctx context.Context, mover session.Dialer, file string) error {
	_, err := opOpenGate.Run(ctx, mover, file, session.Exchange{})
	return err
}

func openGate(_ context.Context, _ *session.Peer, file string) (session.None, error) {
	return session.None{}, os.WriteFile(file, nil, 0o600)
}

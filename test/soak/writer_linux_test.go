package soak

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/soak/model"
)

// writerScript is the app. Its input and output are a connection to the writer.
// It uses the shell's own commands alone, so a write starts no process.
var writerScript = fmt.Sprintf(`cd /%s
exec 3<&0
echo "$POD"
while read -r n; do
  if echo "$n" >>%s; then
    for page in $PAGES; do echo "$n" 1<>"$page" || n=failed; done
  else n=failed; fi
  echo "$n"
done <&3 &
trap 'echo stopping' TERM
wait; wait`, model.Database, journalFile)

// lingering is within the two seconds that a kubelet gives a pod with a grace period of 0.
const lingering = 1800 * time.Millisecond

// A writer is the app's client. Each of the app's pods connects to it, and it
// tells them what to write, so it knows what was acknowledged and which pods
// really run. A pod that is told to stop makes one last write, as a database does.
type writer struct {
	address string
	lingers bool

	mu     sync.Mutex // guards the rest, and is held during a write
	pods   map[*pod]bool
	last   model.Write
	writes model.Writes
}

type pod struct {
	uid      string
	conn     net.Conn
	answers  chan string
	stopping bool
}

func newWriter(t *testing.T) *writer {
	listener, err := net.Listen("tcp", net.JoinHostPort(labtest.HostAddress(t), "0"))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w := &writer{address: listener.Addr().String(), pods: map[*pod]bool{}, writes: model.Writes{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go w.serve(conn)
		}
	}()
	return w
}

func (w *writer) serve(conn net.Conn) {
	defer conn.Close()
	lines := bufio.NewScanner(conn)
	if !lines.Scan() {
		return
	}
	p := &pod{uid: lines.Text(), conn: conn, answers: make(chan string, 1)}
	w.hold(func() { w.pods[p] = true })
	for lines.Scan() {
		if lines.Text() == "stopping" {
			go w.stop(p)
		} else {
			p.answers <- lines.Text()
		}
	}
	close(p.answers)
	w.hold(func() { delete(w.pods, p) })
}

func (w *writer) stop(p *pod) {
	w.hold(func() { p.stopping = true })
	if w.lingers {
		time.Sleep(lingering)
	}
	w.hold(func() {
		w.send(p)
		_ = p.conn.Close()
	})
}

// send makes one write. A pod that cannot write it is not at fault, since its disk may be full.
func (w *writer) send(p *pod) {
	w.last++
	line := fmt.Sprintf("%07d", w.last)
	if _, err := fmt.Fprintln(p.conn, line); err != nil {
		return
	}
	select {
	case answer := <-p.answers:
		w.writes[w.last] = answer == line
	case <-time.After(labtest.Patience):
		w.writes[w.last] = false
		_ = p.conn.Close()
	}
}

// write has each pod that runs make one write.
func (w *writer) write() {
	w.hold(func() {
		for p := range w.pods {
			w.send(p)
		}
	})
}

// keepBusy has the pods write at an interval, if there is one, until stop is called.
func (w *writer) keepBusy(interval time.Duration) (stop func()) {
	if interval == 0 {
		return func() {}
	}
	stopped, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-stopped:
				return
			case <-time.After(interval):
				w.write()
			}
		}
	}()
	return sync.OnceFunc(func() { close(stopped); <-done })
}

// hold calls a function between two writes.
func (w *writer) hold(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// forget begins a new step.
func (w *writer) forget() { w.hold(func() { clear(w.writes) }) }

// onlyIn returns an error unless the pods with these UIDs run, and no others.
func (w *writer) onlyIn(uids ...string) error {
	var running []string
	w.hold(func() {
		for p := range w.pods {
			if running = append(running, p.uid); p.stopping {
				running = append(running, "(stopping)")
			}
		}
	})
	if !slices.Equal(running, uids) {
		return fmt.Errorf("the app must run in the pods %v, and runs in [%s]", uids, strings.Join(running, " "))
	}
	return nil
}

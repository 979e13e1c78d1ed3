package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	supervisorArg = "supervise-lab"
	startTimeout  = 6 * time.Minute
)

// Init must come first in the main function of a program that calls Start. In
// the copy that Start launches, it runs the lab and never returns.
func Init() {
	if len(os.Args) != 3 || os.Args[1] != supervisorArg {
		return
	}
	l, err := readState(os.Args[2])
	if err == nil {
		err = (&supervisor{Lab: l}).supervise()
	}
	if err != nil {
		// Start is reading this, if the lab never became ready.
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

type supervisor struct {
	*Lab
	// stop ends the lab, with the reason.
	stop context.CancelCauseFunc

	mu       sync.Mutex // guards the rest
	cleanups []func() error
	// waiting are the callers of Stop.
	waiting []net.Conn
}

func (s *supervisor) supervise() error {
	// The owner may be gone by the time that there is something to tell it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer release()
	ctx, s.stop = context.WithCancelCause(ctx)
	if !s.Detach {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			s.stop(errors.New("the lab's owner has ended"))
		}()
	}
	err := s.start(ctx)
	if err == nil {
		fmt.Print(readyReply)
		_ = os.Stdout.Close()
		<-ctx.Done()
	}
	s.stop(err)
	return errors.Join(err, s.cleanUp())
}

func (s *supervisor) start(ctx context.Context) error {
	s.PID = os.Getpid()
	path := strings.Join([]string{s.Bin(), os.Getenv("PATH"), "/usr/sbin", "/sbin"}, string(filepath.ListSeparator))
	if err := errors.Join(s.writeState(), os.Setenv("PATH", path)); err != nil {
		return err
	}
	if s.hasNodes() {
		if err := s.makeHub(); err != nil {
			return err
		}
	}
	configs := make([]*clientcmdapi.Config, len(s.Clusters))
	var group errgroup.Group
	for i, c := range s.Clusters {
		group.Go(func() (err error) {
			if configs[i], err = s.startCluster(ctx, i); err != nil {
				s.stop(fmt.Errorf("cluster %s: %w", c.Name, err))
			}
			return err
		})
	}
	if group.Wait() != nil {
		return context.Cause(ctx)
	}
	merged := MergeKubeconfigs(configs...)
	merged.CurrentContext = s.Clusters[0].Name
	if err := clientcmd.WriteToFile(*merged, s.Kubeconfig()); err != nil {
		return err
	}
	control, err := net.Listen("unix", s.path(controlFile))
	if err != nil {
		return err
	}
	go s.awaitStop(control)
	return nil
}

// awaitStop serves the control socket: Open only connects, and Stop sends a byte.
func (s *supervisor) awaitStop(control net.Listener) {
	for {
		conn, err := control.Accept()
		if err != nil {
			return
		}
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			_ = conn.Close()
			continue
		}
		s.mu.Lock()
		s.waiting = append(s.waiting, conn)
		s.mu.Unlock()
		s.stop(nil)
	}
}

// onStop adds a step to the clean-up, which runs last to first.
func (s *supervisor) onStop(step func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, step)
}

func (s *supervisor) cleanUp() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, step := range slices.Backward(s.cleanups) {
		err = errors.Join(err, step())
	}
	if err = errors.Join(err, os.RemoveAll(s.Dir)); err != nil {
		for _, conn := range s.waiting {
			_, _ = io.WriteString(conn, err.Error())
		}
	}
	return err
}

// spawn starts a process that runs until the lab stops, with its log in dir. If
// it ends sooner, so does the lab.
func (s *supervisor) spawn(dir string, cmd *exec.Cmd) error {
	name := filepath.Base(cmd.Path)
	logFile, err := os.Create(filepath.Join(dir, name+".log"))
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, logFile, logFile
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := fmt.Errorf("%s in %s ended: %w%s", name, filepath.Base(dir), cmd.Wait(), tail(logFile.Name()))
		log.Print(err)
		s.stop(err)
	}()
	s.onStop(func() error {
		_ = cmd.Process.Kill() // fails only if it has ended
		<-ended
		return nil
	})
	return nil
}

// await retries check until it passes. A timeout shows the end of the logs.
func await(ctx context.Context, what string, check func() error, logs ...string) error {
	deadline := time.Now().Add(startTimeout)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("timed out waiting for %s: %w%s", what, err, tail(logs...))
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// tail returns the last lines of log files, for an error message.
func tail(paths ...string) string {
	var out strings.Builder
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil && len(data) > 0 {
			lines := strings.Split(strings.TrimSpace(string(data)), "\n")
			fmt.Fprintf(&out, "\n%s ends:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-10):], "\n"))
		}
	}
	return out.String()
}

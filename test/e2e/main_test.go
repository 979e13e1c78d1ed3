// Package e2e drives the built binary against real clusters, as a user would.
package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo/repotest"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

// commandTimeout ends a run that hangs, with a dump of its goroutines.
const commandTimeout = 6 * time.Minute

// A davit runs the binary as one user, who has a home and a repository of their
// own. Its kubeconfig has every cluster from labtest, and no current context.
type davit struct {
	t *testing.T
	// Home is also the working folder.
	Home string
	// Repo is DAVIT_REPO, a folder that does not exist at first.
	Repo     string
	Password string
	env      []string
	stdin    string
}

func newDavit(t *testing.T) *davit {
	t.Helper()
	d := &davit{t: t, Home: t.TempDir(), Repo: filepath.Join(t.TempDir(), "repo"), Password: "end-to-end password"}
	return d.withEnv(
		"PATH="+os.Getenv("PATH"), "HOME="+d.Home, "TMPDIR="+t.TempDir(), "KUBECONFIG="+labtest.Kubeconfig(),
		"DAVIT_REPO="+d.Repo, "DAVIT_PASSWORD="+d.Password,
	)
}

// withEnv returns a copy with variables set, as NAME=VALUE, or unset, as NAME.
func (d *davit) withEnv(variables ...string) *davit {
	c := *d
	c.env = slices.Clone(d.env)
	for _, variable := range variables {
		name, _, set := strings.Cut(variable, "=")
		c.env = slices.DeleteFunc(c.env, func(old string) bool { return strings.HasPrefix(old, name+"=") })
		if set {
			c.env = append(c.env, variable)
		}
	}
	return &c
}

// withMovers returns a copy that can copy volumes in labtest.Clusters.
func (d *davit) withMovers() *davit {
	d.t.Helper()
	return d.withEnv("DAVIT_MOVER_IMAGE=" + labtest.MoverImage(d.t))
}

// withQuickKey returns a copy whose repository opens without a slow key derivation.
func (d *davit) withQuickKey() *davit {
	c := d.withEnv()
	c.Repo, c.Password = repotest.New(d.t).Location(), repotest.Password
	return c.withEnv("DAVIT_REPO="+c.Repo, "DAVIT_PASSWORD="+c.Password)
}

// withStdin returns a copy whose commands read that input.
func (d *davit) withStdin(input string) *davit {
	c := *d
	c.stdin = input
	return &c
}

// withFile writes a file into the user's working folder.
func (d *davit) withFile(name, text string) *davit {
	d.t.Helper()
	if err := os.WriteFile(filepath.Join(d.Home, name), []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
	return d
}

// in returns a copy that reports to a subtest.
func (d *davit) in(t *testing.T) *davit {
	c := *d
	c.t = t
	return &c
}

// run runs a command to its end, whatever its exit code.
func (d *davit) run(args ...string) *result {
	d.t.Helper()
	return d.start(args...).wait()
}

// ok runs a command that must exit with 0.
func (d *davit) ok(args ...string) *result {
	d.t.Helper()
	return d.run(args...).wantCode(0)
}

// A process is a command that is still running. It is killed when the test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr lockedBuffer
	// done is closed when it has ended.
	done chan struct{}
	err  error
}

func (d *davit) start(args ...string) *process {
	d.t.Helper()
	p := &process{t: d.t, cmd: exec.CommandContext(d.t.Context(), labtest.Binary(d.t), args...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = d.Home, d.env
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(d.stdin), &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		d.t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		p.err = p.cmd.Wait()
	}()
	d.t.Cleanup(func() { <-p.done })
	return p
}

func (p *process) wait() *result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(commandTimeout):
		_ = p.cmd.Process.Signal(syscall.SIGQUIT)
		<-p.done
		p.t.Fatalf("davit %s hung:\n%s", strings.Join(p.cmd.Args[1:], " "), &p.stderr)
	}
	if _, exited := errors.AsType[*exec.ExitError](p.err); p.err != nil && !exited {
		p.t.Fatal(p.err)
	}
	r := &result{t: p.t, args: p.cmd.Args[1:], Code: p.cmd.ProcessState.ExitCode(), Stdout: p.stdout.String(), Stderr: p.stderr.String()}
	_ = json.Unmarshal([]byte(r.Stdout), &r.Report) // not every output is a report
	return r
}

// interrupt is Ctrl-C, and kill is a crash. Both wait for the end.
func (p *process) interrupt() *result { return p.signal(os.Interrupt).wait() }
func (p *process) kill() *result      { return p.signal(os.Kill).wait() }

func (p *process) signal(signal os.Signal) *process {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("too late for %v: %v", signal, p.wait())
	}
	return p
}

// until waits for a condition, which must come while the process runs.
func (p *process) until(check func() error) *process {
	p.t.Helper()
	labtest.Eventually(p.t, func() error {
		err := check()
		select {
		case <-p.done:
			p.t.Fatalf("ended too soon (%v): %v", err, p.wait())
		default:
		}
		return err
	})
	return p
}

// A result is a command that has ended.
type result struct {
	t    *testing.T
	args []string
	// Code is -1 after a fatal signal.
	Code           int
	Stdout, Stderr string
	// Report is filled in when the command was given -o json.
	Report report.Report
}

func (r *result) String() string {
	return fmt.Sprintf("davit %s: exit %d\n--- stdout\n%.6000s\n--- stderr\n%.6000s", strings.Join(r.args, " "), r.Code, r.Stdout, r.Stderr)
}

func (r *result) wantCode(code int) *result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit %d from %v", code, r)
	}
	return r
}

// wantText checks that each phrase is in one of the two outputs.
func (r *result) wantText(phrases ...string) *result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout, phrase) && !strings.Contains(r.Stderr, phrase) {
			r.t.Errorf("want %q from %v", phrase, r)
		}
	}
	return r
}

// wantFinding checks that a report from -o json has a finding with this code and severity.
func (r *result) wantFinding(code report.Code, severity report.Severity) *result {
	r.t.Helper()
	if len(r.Report.Findings.With(code).Of(severity)) == 0 {
		r.t.Errorf("want the %s %s among %q from %v", severity, code, r.Report.Findings.Lines(), r)
	}
	return r
}

// wantQuiet checks that a report from -o json is Complete, with nothing worse than notes.
func (r *result) wantQuiet() *result {
	r.t.Helper()
	if r.Report.Status != report.Complete || len(r.Report.Warnings) > 0 {
		r.t.Errorf("want no gap and no warning, but got %q and %q from %v", r.Report.Errors, r.Report.Warnings, r)
	}
	return r
}

// decode reads standard output as JSON, for the fields that Report lacks.
func (r *result) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), into); err != nil {
		r.t.Fatalf("%v in the output of %v", err, r)
	}
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// says is a condition on what a running command has written to standard error.
func says(p *process, phrase string) func() error {
	return func() error {
		if text := p.stderr.String(); !strings.Contains(text, phrase) {
			return fmt.Errorf("no %q in:\n%s", phrase, text)
		}
		return nil
	}
}

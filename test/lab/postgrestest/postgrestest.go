// Package postgrestest runs a real PostgreSQL server for a test.
package postgrestest

import (
	"bytes"
	"context"
	"crypto/rand"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"davit.dev/davit/test/lab"
	"davit.dev/davit/test/lab/need"
)

// Server is a running PostgreSQL on loopback. It ends with the test that started it.
type Server struct {
	// Address is its IP address and port.
	Address string
	// Username has CREATEDB and CREATEROLE and is no superuser, as at a cloud provider.
	Username string
	// Password is that of Username and of Superuser.
	Password string
}

// Superuser can do anything.
const Superuser = "postgres"

// Start runs a server that asks everyone for a password.
func Start(t testing.TB) *Server {
	t.Helper()
	home := t.TempDir()
	data, passwordFile := filepath.Join(home, "data"), filepath.Join(home, "password")
	s := &Server{Username: "admin", Password: rand.Text()}
	check(t, os.WriteFile(passwordFile, []byte(s.Password), 0o600))
	var log bytes.Buffer
	start := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(need.Program(t, program), args...)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = home, &log, &log, notAsRoot()
		check(t, cmd.Start())
		return cmd
	}
	err := start("initdb", "-D", data, "-U", Superuser, "--pwfile", passwordFile, "-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync").Wait()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, &log)
	}
	s.Address, err = lab.FreeAddress("127.0.0.1")
	check(t, err)
	host, port, _ := net.SplitHostPort(s.Address)
	server := start("postgres", "-D", data, "-h", host, "-p", port, "-k", "", "-F", "-c", "shared_buffers=16MB", "-c", "autovacuum=off")
	exited := make(chan struct{})
	go func() { _ = server.Wait(); close(exited) }()
	stop := func() { _ = server.Process.Signal(syscall.SIGQUIT); <-exited }
	t.Cleanup(stop)
	for deadline := time.After(2 * time.Minute); ; {
		_, err := Query(t.Context(), s.URI(Superuser, "postgres"), "CREATE ROLE admin LOGIN CREATEDB CREATEROLE PASSWORD '"+s.Password+"'")
		if err == nil {
			return s
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-deadline:
		}
		stop()
		t.Fatalf("PostgreSQL did not become ready: %v\n%s", err, &log)
	}
}

// URI enters a database as Username or Superuser.
func (s *Server) URI(user, database string) string {
	return (&url.URL{Scheme: "postgresql", User: url.UserPassword(user, s.Password), Host: s.Address, Path: "/" + database}).String()
}

// Query runs statements on a new connection, and returns the first value of the last one's result.
func Query(ctx context.Context, uri string, statements ...string) (value string, err error) {
	conn, err := pgx.Connect(ctx, uri)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx) //nolint:errcheck // Every statement has had its answer.
	for _, statement := range statements {
		results, err := conn.PgConn().Exec(ctx, statement).ReadAll()
		if err != nil {
			return "", err
		}
		if value = ""; len(results[0].Rows) > 0 {
			value = string(results[0].Rows[0][0])
		}
	}
	return value, nil
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

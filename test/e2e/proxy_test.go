package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/miniotest"
)

// forwardTo passes requests on to a server. It does not log those that a killed davit drops.
func forwardTo(t *testing.T, server string) *httputil.ReverseProxy {
	t.Helper()
	target, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return proxy
}

// apiProxy stands between davit and a cluster, and returns the flags that lead through it.
func apiProxy(t *testing.T, c *labtest.Cluster, intercept func(http.ResponseWriter, *http.Request, http.Handler)) []string {
	t.Helper()
	return []string{"--server", c.Relay(t, intercept).URL}
}

// A gate stands in front of an S3 server, and holds or refuses chosen requests.
type gate struct {
	URL string

	mu   sync.Mutex
	rule func(w http.ResponseWriter, r *http.Request, pass http.Handler) bool
}

func newGate(t *testing.T, s3 *miniotest.Server) *gate {
	t.Helper()
	g, pass := &gate{}, forwardTo(t, s3.URL())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		rule := g.rule
		g.mu.Unlock()
		if rule == nil || !rule(w, r, pass) {
			pass.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	g.URL = server.URL
	return g
}

func (g *gate) set(rule func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rule = rule
}

// hold leaves the next request for a folder unanswered. With carryOut, the store
// gets it all the same. wait returns once such a request has come.
func (g *gate) hold(t *testing.T, method, folder string, carryOut bool) (wait func()) {
	return g.holdOnce(t, method, folder, carryOut, func() bool { return true })
}

// holdOnce is hold for the first request that comes once a condition is met.
func (g *gate) holdOnce(t *testing.T, method, folder string, carryOut bool, met func() bool) (wait func()) {
	var once sync.Once
	caught := make(chan struct{})
	g.set(func(_ http.ResponseWriter, r *http.Request, pass http.Handler) (held bool) {
		if r.Method == method && strings.Contains(r.URL.Path, "/"+folder) && met() {
			once.Do(func() { held = true })
		}
		if held {
			if carryOut {
				pass.ServeHTTP(httptest.NewRecorder(), r)
			}
			close(caught)
			<-t.Context().Done()
		}
		return held
	})
	return func() {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
		defer cancel()
		select {
		case <-caught:
		case <-ctx.Done():
			t.Fatalf("no %s of %s came", method, folder)
		}
	}
}

package cluster_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

type fault func(*http.Request, http.RoundTripper) (*http.Response, error)

type faultyTransport struct {
	fault fault
	next  http.RoundTripper
}

func (f faultyTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return f.fault(r, f.next)
}

// connect returns a client of the real server, whose answers fault may change.
func connect(t *testing.T, options cluster.Options, fault fault) *cluster.Client {
	t.Helper()
	config := rest.CopyConfig(labtest.APIServer(t).Config)
	if fault != nil {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return faultyTransport{fault, next} })
	}
	client, err := cluster.New(config, options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func statusAnswer(code int, token string) *http.Response {
	body := fmt.Sprintf(`{"kind":"Status","status":"Failure","code":%d,"metadata":{"continue":%q}}`, code, token)
	return &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestListVisitsEachObjectOnceWhateverBefallsAPage(t *testing.T) {
	namespace := labtest.APIServer(t).Namespace(t)
	var want []string
	for i := range 7 {
		want = append(want, fmt.Sprint("s", i))
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: want[i]}}
		if _, err := cluster.Secrets.Create(t.Context(), connect(t, cluster.Options{}, nil), namespace, secret, cluster.WriteOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	cut := func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		short := io.MultiReader(bytes.NewReader(body[:len(body)*3/4]), iotest.ErrReader(io.ErrUnexpectedEOF))
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(short)}, err
	}
	for name, c := range map[string]struct {
		fault   fault
		forever bool
	}{
		"the token expires": {fault: func(*http.Request, http.RoundTripper) (*http.Response, error) {
			return statusAnswer(http.StatusGone, ""), nil
		}},
		"the token expires and another is offered": {fault: func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
			return statusAnswer(http.StatusGone, r.URL.Query().Get("continue")), nil
		}},
		"the server fails": {fault: func(*http.Request, http.RoundTripper) (*http.Response, error) {
			return statusAnswer(http.StatusServiceUnavailable, ""), nil
		}},
		"the page is cut":        {fault: cut},
		"the page is always cut": {fault: cut, forever: true},
	} {
		t.Run(name, func(t *testing.T) {
			struck := false
			client := connect(t, cluster.Options{}, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.URL.Query().Has("continue") && (!struck || c.forever) {
					struck = true
					return c.fault(r, next)
				}
				return next.RoundTrip(r)
			})
			found, err := client.ListAll(t.Context(), cluster.Secrets.Resource, cluster.ListOptions{Namespace: namespace, PageSize: 3})
			var got []string
			for _, o := range found {
				got = append(got, o.Key.Name)
			}
			if !struck || c.forever != (err != nil) || !c.forever && !slices.Equal(got, want) {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func TestConcurrencyIsCappedAndThrottledRequestsAreSentAgain(t *testing.T) {
	var inFlight, peak, sent atomic.Int32
	client := connect(t, cluster.Options{MaxConcurrency: 3}, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		defer inFlight.Add(-1)
		if now := inFlight.Add(1); now > 3 {
			peak.Store(now)
		}
		if sent.Add(1) <= 3 {
			return statusAnswer(http.StatusTooManyRequests, ""), nil
		}
		return next.RoundTrip(r)
	})
	cluster.ForEach(connect(t, cluster.Options{}, nil), make([]int, 20), func(int) {
		if _, err := cluster.Namespaces.Get(t.Context(), client, "", "default"); err != nil {
			t.Error(err)
		}
	})
	if peak.Load() > 0 || sent.Load() != 23 {
		t.Errorf("%d requests were sent, and up to %d at once", sent.Load(), peak.Load())
	}
}

func TestDiscoveryHasAKindThatWasJustInstalled(t *testing.T) {
	client, group := connect(t, cluster.Options{}, nil), labtest.Name(t)+".example.com"
	labtest.APIServer(t).DeleteLater(t, "crd/widgets."+group)
	crd := fmt.Sprintf(`{"metadata": {"name": "widgets.%s"}, "spec": {"group": %[1]q, "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets", "shortNames": ["wd"]},
		"versions": [{"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`, group)
	if _, err := client.Create(t.Context(), cluster.CustomResourceDefinitions, "", []byte(crd), cluster.WriteOptions{}); err != nil {
		t.Fatal(err)
	}
	catalog, err := client.Discover(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	widget, ok := catalog.Lookup(schema.GroupKind{Group: group, Kind: "Widget"})
	if !ok || widget.Namespaced || !widget.Has("status") || len(catalog.Resolve("WD.v1."+group)) != 1 {
		t.Errorf("got %+v", widget)
	}
}

func TestNamesCannotAddressSomethingElse(t *testing.T) {
	client := connect(t, cluster.Options{}, func(r *http.Request, _ http.RoundTripper) (*http.Response, error) {
		t.Errorf("sent %s %s", r.Method, r.URL)
		return statusAnswer(http.StatusNotFound, ""), nil
	})
	for _, key := range []object.Key{{Namespace: "a"}, {Namespace: "a", Name: ".."}, {Namespace: "a", Name: "x/../y"}, {Namespace: "..", Name: "x"}, {Name: "x"}} {
		if err := cluster.Secrets.Delete(t.Context(), client, key.Namespace, key.Name, cluster.DeleteOptions{}); !apierrors.IsBadRequest(err) {
			t.Errorf("%v: got %v", key, err)
		}
	}
}

func TestFailedExecDoesNotRepeatItsCommand(t *testing.T) {
	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	client, err := cluster.New(&rest.Config{Host: hangsUp.URL}, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	err = client.Exec(t.Context(), cluster.Command{Namespace: "shop", Pod: "db", Args: []string{"mysql", "-phunter2"}, Stdout: io.Discard})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyADistantServerIsAskedToCompress(t *testing.T) {
	// lastEncoding returns what a client comes to ask for. With none, the transport asks for gzip.
	lastEncoding := func(delay time.Duration) func() string {
		var asked string
		client := connect(t, cluster.Options{}, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			asked = r.Header.Get("Accept-Encoding")
			time.Sleep(delay)
			return next.RoundTrip(r)
		})
		return func() string {
			if _, err := cluster.Namespaces.Get(t.Context(), client, "", "default"); err != nil {
				t.Fatal(err)
			}
			return asked
		}
	}
	near, distant := lastEncoding(0), lastEncoding(30*time.Millisecond)
	labtest.Eventually(t, func() error {
		if got := near(); got != "identity" {
			return fmt.Errorf("a server on this machine is asked for %q", got)
		}
		return nil
	})
	if got := distant() + distant(); got != "" {
		t.Errorf("a distant server is asked for %q", got)
	}
}

package tenant

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/workflow/install"
	"davit.dev/davit/test/lab/labtest"
)

func TestMain(m *testing.M) { labtest.Main(m) }

func clientOf(t *testing.T, c *labtest.Cluster) *cluster.Client {
	t.Helper()
	client, err := cluster.New(c.Config, cluster.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// Only the decision is asked for: nothing here opens a socket.
func TestClusterAndLoopbackAreClosedUnlessAdmitted(t *testing.T) {
	around := func(list ...string) *Endpoints {
		e := allow(t, list...)
		e.inCluster = func(_ context.Context, address netip.Addr) (bool, error) {
			if address.String() == "192.0.2.99" {
				return false, errors.New("the API server is down")
			}
			return netip.MustParsePrefix("10.96.0.0/12").Contains(address), nil
		}
		return e
	}
	for _, c := range []struct {
		name         string
		endpoints    *Endpoints
		open, closed string
	}{
		{"default", around(), "10.1.2.3 192.168.1.1 fd12::1 192.0.2.1",
			"127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 10.96.0.9 ::ffff:10.96.0.9 64:ff9b::a60:9 192.0.2.99"},
		{"by name", around("minio.storage.svc"), "10.96.0.9", "169.254.7.7"},
		{"by another name", around("s3.example.com"), "", "10.96.0.9 127.0.0.1"},
		{"by range", around("10.96.0.0/24"), "10.96.0.9", "10.96.1.9 127.0.0.1"},
		{"admin namespace", tenantIn("davit-system", around("s3.example.com")).endpoints(), "10.96.0.9 127.0.0.1", "169.254.7.7"},
	} {
		for open, addresses := range map[bool]string{true: c.open, false: c.closed} {
			for address := range strings.FieldsSeq(addresses) {
				if err := c.endpoints.admit(t.Context(), "minio.storage.svc", "9000", netip.MustParseAddr(address)); (err == nil) != open {
					t.Errorf("%s, %s: got %v", c.name, address, err)
				}
			}
		}
	}
}

// The addresses are only looked up in the API server, and never connected to.
func TestClusterKnowsItsOwnAddresses(t *testing.T) {
	c := labtest.Private(t)
	namespace := c.Namespace(t)
	c.Apply(t, namespace, `{apiVersion: v1, kind: Node, metadata: {name: own}, spec: {podCIDRs: [198.51.100.0/25]}}
---
{apiVersion: v1, kind: Service, metadata: {name: store}, spec: {ports: [{port: 80}], externalIPs: [192.0.2.50]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Pod, metadata: {name: store}, spec: {schedulerName: none, containers: [{name: c, image: none}]}}`)
	c.Kubectl(t, "patch", "node/own", "--subresource=status", "--type=merge",
		"-p", `{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}, {"type": "InternalIP", "address": "2001:db8::1"}]}}`)
	c.Kubectl(t, "patch", "pod/store", "-n", namespace, "--subresource=status", "--type=merge",
		"-p", `{"status": {"podIP": "192.0.2.7", "podIPs": [{"ip": "192.0.2.7"}, {"ip": "2001:db8::7"}]}}`)
	service := strings.TrimSpace(c.Kubectl(t, "get", "service/store", "-n", namespace, "-o=jsonpath={.spec.clusterIP}"))
	if _, err := install.Install(t.Context(), clientOf(t, c), install.Options{Settings: install.Settings{Namespace: namespace}}); err != nil {
		t.Fatal(err)
	}
	addresses := &clusterAddresses{client: clientOf(t, c.As(t, namespace, "davit-operator"))}
	for address, want := range map[string]bool{
		"192.0.2.1": true, "2001:db8::1": true, "198.51.100.9": true, service: true, "192.0.2.7": true, "2001:db8::7": true,
		"192.0.2.8": false, "192.0.2.50": false, "198.51.100.200": false, "2001:db8::8": false,
	} {
		if held, err := addresses.holds(t.Context(), netip.MustParseAddr(address)); held != want || err != nil {
			t.Errorf("%s: got %v and %v, want %v", address, held, err, want)
		}
	}
}

func TestNameThatLeadsToLoopbackIsRefusedAtOnce(t *testing.T) {
	var arrived atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	t.Cleanup(server.Close)
	store, err := tenantIn("shop", allow(t)).store(withKeys("s3:" + strings.Replace(server.URL, "127.0.0.1", "localhost", 1) + "/bucket"))
	if err != nil {
		t.Fatal(err)
	}
	if err := repo.Probe(t.Context(), store); !report.IsRefusal(err) || arrived.Load() > 0 {
		t.Errorf("%d requests arrived: %v", arrived.Load(), err)
	}
}

func TestNoReplyIsEchoed(t *testing.T) {
	const head = "HTTP/1.1 400 kestrel\r\nConnection: close\r\n"
	for name, reply := range map[string]string{
		"page":           head + "\r\nkestrel",
		"S3 error":       head + "\r\n<Error><Code>kestrel</Code><Message>kestrel</Message></Error>",
		"known S3 error": head + "X-Minio-Error-Desc: kestrel\r\n\r\n<Error><Code>AccessDenied</Code><Message>kestrel</Message></Error>",
		"other XML":      "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n<kestrel></other>",
		"no HTTP":        "kestrel\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var arrived atomic.Int32
			handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				arrived.Add(1)
				if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
					fmt.Fprint(connection, reply)
					_ = connection.Close()
				}
			})
			plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
			t.Cleanup(plain.Close)
			t.Cleanup(secure.Close)
			endpoints := allow(t, "127.0.0.1")
			store, storeErr := tenantIn("shop", endpoints).store(withKeys("s3:" + plain.URL + "/bucket"))
			config, configErr := endpoints.restConfig(kubeconfig(`insecure-skip-tls-verify: true, server: "`+secure.URL+`"`, "token: hush"), "")
			if err := errors.Join(storeErr, configErr); err != nil {
				t.Fatal(err)
			}
			client, err := cluster.New(config, cluster.Options{})
			if err != nil {
				t.Fatal(err)
			}
			_, listErr := store.Vacant(t.Context())
			_, getErr := cluster.Pods.Get(t.Context(), client, "shop", "web")
			_, forwardErr := client.DialPod("shop", "web", 80)
			for _, err := range []error{listErr, getErr, forwardErr} {
				if err == nil || strings.Contains(err.Error(), "kestrel") || arrived.Load() < 3 {
					t.Errorf("after %d requests: %v", arrived.Load(), err)
				}
			}
		})
	}
}

package dns

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// canned holds the items of each list, by the end of its path.
type canned map[string]string

func (c canned) Get(_ context.Context, path string, out any) error {
	if !strings.Contains(path, "/namespaces/shop/") {
		return nil
	}
	return yaml.Unmarshal([]byte("items: ["+c[path[strings.LastIndexAny(path, "./")+1:]]+"]"), out)
}

func TestNames(t *testing.T) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go Serve(t.Context(), conn, canned{
		"name=web":   "{spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1]}}",
		"name=alias": "{spec: {externalName: web.shop.svc.cluster.local}}",
		"name=loop":  "{spec: {externalName: loop.shop.svc.cluster.local}}",
		"name=db":    "{spec: {clusterIP: None, clusterIPs: [None]}}",
		"service-name=db": `{endpoints: [{hostname: db-0, addresses: [10.1.0.1]}, {hostname: db-1, addresses: [10.1.0.2]},
			{hostname: db-2, addresses: [10.1.0.3], conditions: {ready: false}}]}`,
	})
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
	for name, want := range map[string]string{
		"web.shop.svc.cluster.local.":      "10.0.0.1",
		"WEB.shop.svc.cluster.local.":      "10.0.0.1",
		"alias.shop.svc.cluster.local.":    "10.0.0.1",
		"db.shop.svc.cluster.local.":       "10.1.0.1 10.1.0.2",
		"db-1.db.shop.svc.cluster.local.":  "10.1.0.2",
		"db-2.db.shop.svc.cluster.local.":  "",
		"db-0.web.shop.svc.cluster.local.": "",
		"loop.shop.svc.cluster.local.":     "",
		"web.other.svc.cluster.local.":     "",
		"web.shop.example.com.":            "",
	} {
		got, err := resolver.LookupHost(t.Context(), name)
		if failure, ok := errors.AsType[*net.DNSError](err); ok && !failure.IsNotFound {
			t.Errorf("%s: %v", name, err)
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

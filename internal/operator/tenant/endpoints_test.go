package tenant

import (
	"net"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
)

func allow(t *testing.T, list ...string) *Endpoints {
	t.Helper()
	endpoints, err := AllowEndpoints(list)
	if err != nil {
		t.Fatal(err)
	}
	return endpoints
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !report.IsRefusal(err) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal that says %q", err, words)
	}
}

// Only the check is called: nothing here opens a socket.
func TestLinkLocalEndpointsAreRefusedWhateverIsAllowed(t *testing.T) {
	for _, endpoints := range []*Endpoints{allow(t), allow(t, "0.0.0.0/0", "::/0", "store.example")} {
		for _, text := range []string{
			"169.254.7.7", "fe80::1", "fe80::1%eth0", "::ffff:169.254.7.7", "64:ff9b::a9fe:707", "0.0.0.0", "::", "224.0.0.1",
			"fd00:ec2::7", metadataRanges[len(metadataRanges)-1].Addr().String(),
		} {
			wantRefusal(t, endpoints.Check(&url.URL{Scheme: "http", Host: net.JoinHostPort(text, "80")}), "link-local")
			wantRefusal(t, endpoints.check("store.example", "443", netip.MustParseAddr(text)), "link-local")
		}
	}
}

func TestAllowListAdmitsOnlyWhatItNames(t *testing.T) {
	endpoints := allow(t, "S3.example.com", "*.stores.example:443", "10.1.0.0/16", "192.0.2.7:9000", "[2001:db8::1]:443")
	for _, c := range []struct {
		host, port, address string
		allowed             bool
	}{
		{"s3.example.com", "80", "192.0.2.1", true},
		{"S3.Example.com.", "443", "192.0.2.1", true},
		{"xs3.example.com", "443", "192.0.2.1", false},
		{"s3.example.com.other.example", "443", "192.0.2.1", false},
		{"a.b.stores.example", "443", "192.0.2.1", true},
		{"a.stores.example", "80", "192.0.2.1", false},
		{"mystores.example", "443", "192.0.2.1", false},
		{"any.example", "9000", "10.1.2.3", true},
		{"any.example", "9000", "::ffff:10.1.2.3", true},
		{"any.example", "9000", "10.2.2.3", false},
		{"192.0.2.7", "9000", "192.0.2.7", true},
		{"192.0.2.7", "9001", "192.0.2.7", false},
		{"2001:db8::1", "443", "2001:db8::1", true},
	} {
		if err := endpoints.check(c.host, c.port, netip.MustParseAddr(c.address)); (err == nil) != c.allowed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestMalformedAllowListIsRefused(t *testing.T) {
	for _, entry := range []string{"", "*", "https://s3.example.com", "s3.example.com/bucket", "s3.*.com", "10.0.0.0/33", "host:port"} {
		_, err := AllowEndpoints([]string{entry})
		wantRefusal(t, err, "not understood")
	}
}

func TestAStoreIsKnownByTheHostInItsLocation(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	derived := listener.Addr().String() // in place of the bucket's own host name
	endpoints := allow(t, "s3.example.com")

	connection, err := endpoints.DialStore(&url.URL{Host: "s3.example.com"})(t.Context(), "tcp4", derived)
	if err != nil {
		t.Fatal(err)
	}
	_ = connection.Close()
	_, err = endpoints.DialStore(&url.URL{Host: "other.example.com"})(t.Context(), "tcp4", derived)
	wantRefusal(t, err, "allow-list")
	_, err = allow(t).DialStore(&url.URL{Host: "s3.example.com"})(t.Context(), "tcp4", derived)
	wantRefusal(t, err, "loopback")
}

func TestNameIsJudgedByTheAddressThatIsDialled(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	endpoint := net.JoinHostPort("localhost", port)

	_, err = allow(t, "192.0.2.0/24").Dial(t.Context(), "tcp4", endpoint)
	wantRefusal(t, err, "allow-list")

	connection, err := allow(t, "127.0.0.0/8").Dial(t.Context(), "tcp4", endpoint)
	if err != nil {
		t.Fatal(err)
	}
	_ = connection.Close()
}

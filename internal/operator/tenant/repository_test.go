package tenant

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/job"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
)

func tenantIn(namespace string, endpoints *Endpoints) *Tenant {
	return &Tenant{Namespace: namespace, gate: &Gate{AdminNamespace: "davit-system", Endpoints: endpoints}}
}

func withKeys(location string) job.Repository {
	return job.Repository{S3: backend.S3Config{Location: location, Region: "here", AccessKeyID: "tenant-key", SecretAccessKey: "hush"}}
}

// Only the store is built: nothing here opens a socket.
func TestRepositoryIsRefusedOnDiskOrAtALinkLocalAddress(t *testing.T) {
	folder := t.TempDir()
	for location, want := range map[string]string{
		folder: "disk", "local:" + folder: "disk", "file://" + folder: "disk", "backups": "disk",
		"s3:http://169.254.7.7/bucket": "link-local", "s3:[fe80::1]:9000/bucket": "link-local",
	} {
		if _, err := tenantIn("shop", allow(t)).store(withKeys(location)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that says %q", location, err, want)
		}
	}
	if store, err := tenantIn("davit-system", allow(t)).store(withKeys(folder)); err != nil || store.Location() != folder {
		t.Errorf("the admin's folder: got %v", err)
	}
}

func TestOnlyTheAdminNamespaceGetsTheOperatorsCloudIdentity(t *testing.T) {
	var signature atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		signature.Store(r.Header.Get("Authorization") + r.Header.Get("X-Amz-Security-Token"))
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	t.Setenv("AWS_ACCESS_KEY_ID", "operator-key")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "operator-secret")
	t.Setenv("AWS_SESSION_TOKEN", "operator-token")
	t.Setenv("AWS_CA_BUNDLE", "")
	keyed := withKeys("s3:" + server.URL + "/bucket")
	keyless := job.Repository{S3: backend.S3Config{Location: keyed.S3.Location, Region: "here"}}
	signed := func(namespace string, settings job.Repository) string {
		store, err := tenantIn(namespace, allow(t, "127.0.0.1")).store(settings)
		if err != nil {
			return err.Error()
		}
		_ = repo.Probe(t.Context(), store)
		text, _ := signature.Swap("").(string)
		return text
	}
	if got := signed("shop", keyless); !strings.Contains(got, "does not lend") {
		t.Errorf("a tenant with no keys: %s", got)
	}
	if got := signed("shop", keyed); !strings.Contains(got, "tenant-key") || strings.Contains(got, "operator") {
		t.Errorf("a tenant's request was signed %s", got)
	}
	if got := signed("davit-system", keyless); !strings.Contains(got, "operator-key") {
		t.Errorf("the admin's request was signed %s", got)
	}
}

func TestStoreCannotRedirectPastTheAllowList(t *testing.T) {
	var arrived, redirected atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived.Add(1) }))
	t.Cleanup(other.Close)
	allowed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		redirected.Add(1)
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
	}))
	t.Cleanup(allowed.Close)
	store, err := tenantIn("shop", allow(t, allowed.Listener.Addr().String())).store(withKeys("s3:" + allowed.URL + "/bucket"))
	if err != nil {
		t.Fatal(err)
	}
	if err := repo.Probe(t.Context(), store); err == nil || redirected.Load() == 0 || arrived.Load() > 0 {
		t.Errorf("%d of %d redirects were followed: %v", arrived.Load(), redirected.Load(), err)
	}
}

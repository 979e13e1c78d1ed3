package backend

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestAnOutageOfSTSIsRetriedAndARefusalIsNot(t *testing.T) {
	answering := func(status int, code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "<ErrorResponse><Error><Code>"+code+"</Code></Error></ErrorResponse>", status)
		}
	}
	token := filepath.Join(t.TempDir(), "token")
	ok(t, os.WriteFile(token, []byte("token"), 0o600))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	for name, c := range map[string]struct {
		sts       http.HandlerFunc
		transient bool
	}{
		"unavailable": {func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }, true},
		"throttling":  {answering(http.StatusBadRequest, "Throttling"), true},
		"cut short": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, "<")
		}, true},
		"denied": {answering(http.StatusForbidden, "AccessDenied"), false},
	} {
		server := httptest.NewServer(c.sts)
		t.Cleanup(server.Close)
		t.Setenv("AWS_ENDPOINT_URL_STS", server.URL)
		store := &s3{credentials: S3Config{Provider: webIdentity("")}.credentials(), sts: STSClient(server.Client().Transport)}
		_, err := store.currentCredentials(t.Context())
		if _, transient := errors.AsType[transientError](err); transient != c.transient || errors.Is(err, ErrNoCredentials) == c.transient {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

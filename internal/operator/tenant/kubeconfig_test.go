package tenant

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/kube/cluster"
)

func kubeconfig(server, user string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: x,
  contexts: [{name: x, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, server, user)
}

// Only the configuration is built: nothing here opens a socket.
func TestKubeconfigCannotRunPluginsReadFilesOrLeaveTheGuard(t *testing.T) {
	const server = `server: "https://other.example"`
	for want, file := range map[string][]byte{
		"exec":                  kubeconfig(server, `exec: {apiVersion: client.authentication.k8s.io/v1, command: login-plugin}`),
		"auth-provider":         kubeconfig(server, `auth-provider: {name: oidc}`),
		"tokenFile":             kubeconfig(server, `tokenFile: token.txt`),
		"client-certificate":    kubeconfig(server, `client-certificate: user.crt`),
		"client-key":            kubeconfig(server, `client-key: user.key`),
		"certificate-authority": kubeconfig(server+`, certificate-authority: ca.crt`, `token: hush`),
		"proxy-url":             kubeconfig(server+`, proxy-url: "http://proxy.example"`, `token: hush`),
		"https://HOST":          kubeconfig(`server: ""`, `token: hush`),
		"must be written":       kubeconfig(`server: "http://other.example"`, `token: hush`),
		"link-local":            kubeconfig(`server: "https://169.254.7.7"`, `token: hush`),
		"no context":            []byte(`{apiVersion: v1, kind: Config}`),
		"cannot be parsed":      []byte(`users: [{name: u, user: {token: [hush]}}]`),
	} {
		if _, err := allow(t).restConfig(file, ""); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want an error that says %q and shows no token", err, want)
		}
	}
}

func TestEveryKindOfRequestToAnotherClusterPassesTheGuard(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusTeapot)
	}))
	t.Cleanup(server.Close)
	// A name passes the first check, so only the one at dial time can stop it.
	file := kubeconfig(`insecure-skip-tls-verify: true, server: "`+strings.Replace(server.URL, "127.0.0.1", "localhost", 1)+`"`, "token: hush")
	for _, c := range []struct {
		network string
		reached int32
	}{{"192.0.2.0/24", 0}, {"127.0.0.0/8", 3}} {
		config, err := allow(t, c.network).restConfig(file, "")
		if err != nil {
			t.Fatal(err)
		}
		client, err := cluster.New(config, cluster.Options{})
		if err != nil {
			t.Fatal(err)
		}
		_, getErr := cluster.Pods.Get(t.Context(), client, "shop", "web")
		_, forwardErr := client.DialPod("shop", "web", 80)
		execErr := client.Exec(t.Context(), cluster.Command{Namespace: "shop", Pod: "web", Args: []string{"true"}})
		if requests.Load() != c.reached {
			t.Errorf("with %s allowed, %d requests arrived, want %d: %v; %v; %v", c.network, requests.Load(), c.reached, getErr, forwardErr, execErr)
		}
	}
}

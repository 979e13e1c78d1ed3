package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
)

// kubeconfigKeys are where a Secret may hold a kubeconfig; the last is Cluster API's.
var kubeconfigKeys = []string{"kubeconfig", "config", "value"}

// Cluster connects to the cluster of the kubeconfig in one of the namespace's
// Secrets. The context defaults to its current one.
func (t *Tenant) Cluster(ctx context.Context, secretName, contextName string) (*cluster.Client, error) {
	secret, err := t.secret(ctx, secretName)
	if err != nil {
		return nil, err
	}
	for _, key := range kubeconfigKeys {
		if data := secret.Data[key]; len(data) > 0 {
			config, err := t.endpoints().restConfig(data, contextName)
			if err != nil {
				return nil, report.Refusef("the kubeconfig in Secret %s/%s: %w", t.Namespace, secretName, err)
			}
			client, err := cluster.New(config, cluster.Options{MaxConcurrency: t.gate.MaxConcurrency})
			return client, report.Refuse(err)
		}
	}
	return nil, report.Refusef("Secret %s/%s has no key %q; put the other cluster's kubeconfig there", t.Namespace, secretName, kubeconfigKeys[0])
}

// restConfig copies the harmless fields of a kubeconfig. client-go's own
// loader would read files, run plugins, and fall back on the operator's account.
func (e *Endpoints) restConfig(kubeconfig []byte, contextName string) (*rest.Config, error) {
	file, err := clientcmd.Load(kubeconfig)
	if err != nil {
		// The parser's message may quote a credential.
		return nil, errors.New("it cannot be parsed; make it with 'kubectl config view --minify --flatten'")
	}
	contextName = cmp.Or(contextName, file.CurrentContext)
	chosen := file.Contexts[contextName]
	if chosen == nil || file.Clusters[chosen.Cluster] == nil || file.AuthInfos[chosen.AuthInfo] == nil {
		return nil, fmt.Errorf("it has no context %q with a cluster and a user; set its current-context", contextName)
	}
	server, user := file.Clusters[chosen.Cluster], file.AuthInfos[chosen.AuthInfo]
	if fields := unsafeFields(server, user); len(fields) > 0 {
		return nil, fmt.Errorf("it sets %s, and the operator runs no plugin, reads no file and uses no proxy for a resource; "+
			"give it a token or certificate data instead", strings.Join(fields, " and "))
	}
	address, err := url.Parse(server.Server)
	if err != nil || address.Scheme != "https" || address.Hostname() == "" || address.User != nil {
		return nil, errors.New("its server must be written https://HOST[:PORT]")
	}
	return &rest.Config{
		Host:        server.Server,
		BearerToken: user.Token,
		Impersonate: rest.ImpersonationConfig{
			UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra,
		},
		TLSClientConfig: rest.TLSClientConfig{
			Insecure: server.InsecureSkipTLSVerify, ServerName: server.TLSServerName,
			CAData: server.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		Dial:          e.Dial,
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return statusesOnly{next} },
		// Dial would see only the proxy's address.
		Proxy: func(*http.Request) (*url.URL, error) { return nil, nil },
	}, e.Check(address)
}

func unsafeFields(server *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) []string {
	var names []string
	for _, field := range []struct {
		name string
		set  bool
	}{
		{"exec", user.Exec != nil},
		{"auth-provider", user.AuthProvider != nil},
		{"tokenFile", user.TokenFile != ""},
		{"client-certificate", user.ClientCertificate != ""},
		{"client-key", user.ClientKey != ""},
		{"certificate-authority", server.CertificateAuthority != ""},
		{"proxy-url", server.ProxyURL != ""},
	} {
		if field.set {
			names = append(names, field.name)
		}
	}
	return names
}

package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

type keyPair struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue signs a certificate with ca, or with itself if ca is nil.
func issue(cert *x509.Certificate, ca *keyPair) (*keyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	pair := &keyPair{cert: cert, key: key}
	if ca == nil {
		ca = pair
	}
	certDER, err := x509.CreateCertificate(rand.Reader, cert, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	pair.certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	pair.keyPEM = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	return pair, err
}

// writeCredentials makes a cluster's authority, and one identity that serves on
// every address and is also the administrator. It returns that one's kubeconfig.
func writeCredentials(dir, name, server string, addresses []string) (*clientcmdapi.Config, error) {
	ca, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}},
		DNSNames:    []string{"localhost", "kubernetes.default.svc"},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	admin, err := issue(template, ca)
	if err != nil {
		return nil, err
	}
	config := &clientcmdapi.Config{
		CurrentContext: name,
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: ca.certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: admin.certPEM, ClientKeyData: admin.keyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
	}
	return config, errors.Join(
		os.WriteFile(filepath.Join(dir, "ca.crt"), ca.certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, "admin.crt"), admin.certPEM, 0o600),
		os.WriteFile(filepath.Join(dir, "admin.key"), admin.keyPEM, 0o600),
	)
}

// MergeKubeconfigs returns every context of configs, with no current one.
func MergeKubeconfigs(configs ...*clientcmdapi.Config) *clientcmdapi.Config {
	merged := clientcmdapi.NewConfig()
	for _, c := range configs {
		maps.Copy(merged.Clusters, c.Clusters)
		maps.Copy(merged.AuthInfos, c.AuthInfos)
		maps.Copy(merged.Contexts, c.Contexts)
	}
	return merged
}

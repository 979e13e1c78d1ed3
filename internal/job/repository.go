package job

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
)

// Repository is what a repository's Secret says.
type Repository struct {
	// S3's location may be a folder, and its keys may be empty.
	S3       backend.S3Config
	Password string
}

// String keeps the password out of logs.
func (r Repository) String() string { return r.S3.String() }

// RepositoryIn reads the Secret that spec.repository.secretName names.
func RepositoryIn(secret *corev1.Secret) (Repository, error) {
	// A value that came from a file or from echo ends in a newline, which is no part of it.
	value := func(key string) string { return strings.TrimRight(string(secret.Data[key]), "\r\n") }
	required := []string{"location", "password"}
	if value("accessKey")+value("secretKey") != "" {
		required = append(required, "accessKey", "secretKey")
	}
	for _, key := range required {
		if value(key) == "" {
			return Repository{}, report.Refusef("Secret %s/%s has no key %q; a repository's Secret holds location, password and, for S3, accessKey and secretKey",
				secret.Namespace, secret.Name, key)
		}
	}
	return Repository{
		Password: string(secret.Data["password"]), // Package repo knows which line endings are part of it.
		S3: backend.S3Config{
			Location: strings.TrimSpace(value("location")), Region: value("region"), CACert: secret.Data["caCert"],
			AccessKeyID: value("accessKey"), SecretAccessKey: value("secretKey"), SessionToken: value("sessionToken"),
		},
	}, nil
}

// WithOwnIdentity returns the S3 settings with this process's proxy, and with
// its credentials if the Secret has none. It is not for a tenant's Secret.
func (r Repository) WithOwnIdentity() (backend.S3Config, error) {
	own, err := backend.S3FromEnvironment(r.S3.Location, false)
	config := r.S3
	config.Proxy = own.Proxy
	if config.AccessKeyID == "" && config.Provider == nil {
		config.AccessKeyID, config.SecretAccessKey, config.SessionToken = own.AccessKeyID, own.SecretAccessKey, own.SessionToken
		config.Provider = own.Provider
	}
	return config, err
}

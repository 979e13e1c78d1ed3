package v1alpha1

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultClassAnnotation with the value "true" offers a class to the claims that choose none.
const DefaultClassAnnotation = "davit.dev/is-default-class"

// ManagedResourceClass says how to make a ManagedResource for a claim.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=davit
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.reclaimPolicy`
// +kubebuilder:printcolumn:name="Default",type=string,JSONPath=`.metadata.annotations.davit\.dev/is-default-class`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ManagedResourceClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec ManagedResourceClassSpec `json:"spec"`
}

// IsDefault reports whether claims that choose no class may get this one.
func (c *ManagedResourceClass) IsDefault() bool {
	return c.Annotations[DefaultClassAnnotation] == "true"
}

// ManagedResourceClassSpec is copied into each new resource. A later change
// does not reach those that exist.
//
// +kubebuilder:validation:XValidation:rule="has(self.s3) != has(self.postgres)",message="set either s3 or postgres"
type ManagedResourceClassSpec struct {
	Provider `json:",inline"`

	// ReclaimPolicy is that of the new resources. The default is Delete.
	// +optional
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`
}

// Provider has exactly one block.
type Provider struct {
	// S3 makes a bucket.
	// +optional
	S3 *S3Provider `json:"s3,omitempty"`

	// Postgres makes a PostgreSQL database with a role of its own.
	// +optional
	Postgres *PostgresProvider `json:"postgres,omitempty"`
}

// Credentials names the Secret with which the operator enters the server.
func (p Provider) Credentials() SecretReference {
	switch {
	case p.S3 != nil:
		return p.S3.CredentialsRef
	case p.Postgres != nil:
		return p.Postgres.CredentialsRef
	}
	return SecretReference{}
}

func (p Provider) server() string {
	switch {
	case p.S3 != nil:
		return "s3:" + p.S3.URL()
	case p.Postgres != nil:
		return "postgresql://" + p.Postgres.Endpoint
	}
	return ""
}

// S3Provider is a store that makes buckets.
type S3Provider struct {
	// Endpoint is https://HOST[:PORT] or http://HOST[:PORT]. A bare host means https.
	// +kubebuilder:validation:MaxLength=300
	// +kubebuilder:validation:Pattern=`^(https?://)?[^/@?#\s]+/?$`
	Endpoint string `json:"endpoint"`

	// CredentialsRef names a Secret with the keys accessKey and secretKey, and
	// optionally caCert.
	CredentialsRef SecretReference `json:"credentialsRef"`

	// Region is that of new buckets. One that the endpoint names counts instead. The default is us-east-1.
	// +optional
	Region string `json:"region,omitempty"`

	// RoleARN is the role that claims' credentials come from, where the store needs one.
	// +optional
	RoleARN string `json:"roleARN,omitempty"`

	// STSEndpoint issues claims' credentials. The default is the region's for
	// AWS, and Endpoint for other stores.
	// +optional
	// +kubebuilder:validation:MaxLength=300
	// +kubebuilder:validation:Pattern=`^https?://[^/@?#\s]+/?$`
	STSEndpoint string `json:"stsEndpoint,omitempty"`

	// CredentialsSeconds is how long a claim's credentials last. They are
	// renewed halfway. The default is 3600.
	// +optional
	// +kubebuilder:validation:Minimum=900
	// +kubebuilder:validation:Maximum=43200
	CredentialsSeconds int32 `json:"credentialsSeconds,omitempty"`

	// Versioning keeps the bucket's versioning on or off. Left out, it is not touched.
	// +optional
	Versioning *bool `json:"versioning,omitempty"`
}

// URL is Endpoint with its scheme, and with no slash at its end.
func (p *S3Provider) URL() string {
	if !strings.Contains(p.Endpoint, "://") {
		return "https://" + strings.TrimSuffix(p.Endpoint, "/")
	}
	return strings.TrimSuffix(p.Endpoint, "/")
}

// PostgresProvider is a PostgreSQL server, of version 13 or later.
type PostgresProvider struct {
	// Endpoint is HOST:PORT.
	// +kubebuilder:validation:MaxLength=300
	// +kubebuilder:validation:Pattern=`^[^/@?#,\s]+:[0-9]+$`
	Endpoint string `json:"endpoint"`

	// CredentialsRef names a Secret with the keys username and password, of a
	// role with CREATEDB and CREATEROLE, and optionally caCert.
	CredentialsRef SecretReference `json:"credentialsRef"`

	// SSLMode is as in libpq. The default is verify-full, against the
	// caCert of the credentials, or without one against the system's authorities.
	// +optional
	// +kubebuilder:validation:Enum=disable;prefer;require;verify-full
	SSLMode string `json:"sslMode,omitempty"`

	// MaintenanceDatabase is where the admin connects in order to create and drop
	// others. The default is postgres, or on a server without one, defaultdb.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	MaintenanceDatabase string `json:"maintenanceDatabase,omitempty"`
}

// SecretReference names a Secret of any namespace.
type SecretReference struct {
	// +kubebuilder:validation:MinLength=1
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
}

// String returns NAMESPACE/NAME.
func (r SecretReference) String() string { return r.Namespace + "/" + r.Name }

// ManagedResourceClassList is a list of ManagedResourceClasses.
//
// +kubebuilder:object:root=true
type ManagedResourceClassList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ManagedResourceClass `json:"items"`
}

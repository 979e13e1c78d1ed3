// Package providertest runs a real server for each provider, and uses its
// resources as an app or an admin would, with none of the provider's code.
package providertest

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/test/lab/miniotest"
	"davit.dev/davit/test/lab/postgrestest"
)

// Values are the contents of a Secret.
type Values = map[string]string

// Server is one provider's server. Each of its resources holds one note.
type Server interface {
	// Name is that of the provider's block, and of the Secret in davit-system that Spec names.
	Name() string
	Spec() v1alpha1.Provider
	Admin() Values

	// List, Create and Remove are an admin's own doing. Create leaves a note.
	List(ctx context.Context) ([]string, error)
	Create(ctx context.Context, name, note string) error
	Remove(ctx context.Context, name string) error

	// Write and Read use a claim's credentials, on the resource of a name.
	Write(ctx context.Context, keys Values, name, note string) error
	Read(ctx context.Context, keys Values, name string) (string, error)
}

// Start runs both servers.
func Start(t testing.TB) (S3, Postgres) {
	t.Helper()
	return S3{miniotest.Start(t, "127.0.0.1:0")}, Postgres{postgrestest.Start(t)}
}

func secretOf(s Server) v1alpha1.SecretReference {
	return v1alpha1.SecretReference{Namespace: "davit-system", Name: s.Name()}
}

// S3 is a Server of buckets.
type S3 struct{ *miniotest.Server }

// Name implements Server.
func (S3) Name() string { return "s3" }

// Spec implements Server.
func (s S3) Spec() v1alpha1.Provider {
	return v1alpha1.Provider{S3: &v1alpha1.S3Provider{Endpoint: s.URL(), CredentialsRef: secretOf(s)}}
}

// Admin implements Server.
func (s S3) Admin() Values { return Values{"accessKey": s.AccessKeyID, "secretKey": s.SecretAccessKey} }

// Client has a Secret's credentials.
func (s S3) Client(keys Values) *minio.Client {
	client, _ := minio.New(s.Address, &minio.Options{ // The address is a listener's.
		Creds: credentials.NewStaticV4(keys["accessKey"], keys["secretKey"], keys["sessionToken"]), Region: "us-east-1",
	})
	return client
}

// List implements Server.
func (s S3) List(ctx context.Context) (names []string, err error) {
	buckets, err := s.Client(s.Admin()).ListBuckets(ctx)
	for _, bucket := range buckets {
		names = append(names, bucket.Name)
	}
	return names, err
}

// Create implements Server.
func (s S3) Create(ctx context.Context, name, note string) error {
	if err := s.Client(s.Admin()).MakeBucket(ctx, name, minio.MakeBucketOptions{}); err != nil {
		return err
	}
	return s.Write(ctx, s.Admin(), name, note)
}

// Remove implements Server.
func (s S3) Remove(ctx context.Context, name string) error {
	return s.Client(s.Admin()).RemoveBucketWithOptions(ctx, name, minio.RemoveBucketOptions{ForceDelete: true})
}

// Write implements Server.
func (s S3) Write(ctx context.Context, keys Values, name, note string) error {
	_, err := s.Client(keys).PutObject(ctx, name, "notes/latest", strings.NewReader(note), int64(len(note)), minio.PutObjectOptions{})
	return err
}

// Read implements Server.
func (s S3) Read(ctx context.Context, keys Values, name string) (string, error) {
	o, err := s.Client(keys).GetObject(ctx, name, "notes/latest", minio.GetObjectOptions{})
	if err != nil {
		return "", err
	}
	defer o.Close()
	note, err := io.ReadAll(o)
	return string(note), err
}

// Postgres is a Server of databases.
type Postgres struct{ *postgrestest.Server }

// Name implements Server.
func (Postgres) Name() string { return "postgres" }

// Spec implements Server.
func (p Postgres) Spec() v1alpha1.Provider {
	return v1alpha1.Provider{Postgres: &v1alpha1.PostgresProvider{Endpoint: p.Address, CredentialsRef: secretOf(p), SSLMode: "disable"}}
}

// Admin implements Server.
func (p Postgres) Admin() Values { return Values{"username": p.Username, "password": p.Password} }

// List implements Server. A role that is left behind counts as its database.
func (p Postgres) List(ctx context.Context) ([]string, error) {
	names, err := postgrestest.Query(ctx, p.URI(postgrestest.Superuser, "postgres"), `SELECT string_agg(name, ' ') FROM (
		SELECT datname::text FROM pg_database
		UNION SELECT regexp_replace(rolname, '^davit_|_[0-9a-f]{8}$', '', 'g') FROM pg_roles WHERE rolname LIKE 'davit%') AS found (name)`)
	return strings.Fields(names), err
}

// Create implements Server.
func (p Postgres) Create(ctx context.Context, name, note string) error {
	if _, err := postgrestest.Query(ctx, p.URI(p.Username, "postgres"), "CREATE DATABASE "+pgx.Identifier{name}.Sanitize()); err != nil {
		return err
	}
	return p.Write(ctx, p.Admin(), name, note)
}

// Remove implements Server.
func (p Postgres) Remove(ctx context.Context, name string) error {
	_, err := postgrestest.Query(ctx, p.URI(postgrestest.Superuser, "postgres"), "DROP DATABASE "+pgx.Identifier{name}.Sanitize()+" WITH (FORCE)")
	return err
}

// As enters a database with a Secret's credentials.
func (p Postgres) As(keys Values, name string) string {
	return (&url.URL{Scheme: "postgresql", User: url.UserPassword(keys["username"], keys["password"]), Host: p.Address, Path: "/" + name}).String()
}

// Write implements Server.
func (p Postgres) Write(ctx context.Context, keys Values, name, note string) error {
	_, err := postgrestest.Query(ctx, p.As(keys, name),
		"CREATE TABLE IF NOT EXISTS notes (n serial PRIMARY KEY, note text)", fmt.Sprintf("INSERT INTO notes (note) VALUES ('%s')", note))
	return err
}

// Read implements Server.
func (p Postgres) Read(ctx context.Context, keys Values, name string) (string, error) {
	return postgrestest.Query(ctx, p.As(keys, name), "SELECT note FROM notes ORDER BY n DESC")
}

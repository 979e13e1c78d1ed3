package provider

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/store/backend"
)

const defaultRegion = "us-east-1"

// Bucket is an S3 bucket.
type Bucket struct {
	spec      *v1alpha1.S3Provider
	name      string
	access    Access
	endpoint  *url.URL
	transport *http.Transport
	admin     *minio.Client
}

// NewBucket returns the bucket of a name. It makes no connection.
func NewBucket(spec *v1alpha1.S3Provider, name string, access Access) (*Bucket, error) {
	if err := access.require(spec.CredentialsRef, "accessKey", "secretKey"); err != nil {
		return nil, err
	}
	if err := s3utils.CheckValidBucketNameStrict(name); err != nil {
		return nil, fmt.Errorf("%q cannot name a bucket (%w); set the annotation %s", name, err, v1alpha1.ExternalNameAnnotation)
	}
	b := &Bucket{spec: spec, name: name, access: access}
	var err error
	if b.endpoint, err = url.Parse(spec.URL()); err != nil {
		return nil, fmt.Errorf("spec.s3.endpoint: %w", err)
	}
	if b.transport, err = b.Store().Transport(); err != nil {
		return nil, fmt.Errorf("Secret %s: %w", spec.CredentialsRef, err)
	}
	b.transport.DisableKeepAlives = true // A Bucket is not closed, and most make two or three requests.
	b.admin, err = b.client(credentials.Value{AccessKeyID: access.Admin["accessKey"], SecretAccessKey: access.Admin["secretKey"]})
	return b, err
}

// Store describes the bucket as a place for a repository, without credentials.
func (b *Bucket) Store() backend.S3Config {
	return backend.S3Config{
		Location: "s3:" + b.spec.URL() + "/" + b.name, Region: backend.RegionAt(b.endpoint.Host, cmp.Or(b.spec.Region, defaultRegion)),
		CACert: []byte(b.access.Admin["caCert"]), Dial: b.access.Dial,
	}
}

func (b *Bucket) client(keys credentials.Value) (*minio.Client, error) {
	return minio.New(b.endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken),
		Secure: b.endpoint.Scheme == "https", Region: b.Store().Region, Transport: b.transport,
		MaxRetries: 1, // The controller tries again, and says why meanwhile.
	})
}

// Exists implements External.
func (b *Bucket) Exists(ctx context.Context) (bool, error) { return b.admin.BucketExists(ctx, b.name) }

// Ensure implements External.
func (b *Bucket) Ensure(ctx context.Context) error {
	exists, err := b.Exists(ctx)
	if err == nil && !exists {
		err = b.admin.MakeBucket(ctx, b.name, minio.MakeBucketOptions{Region: b.Store().Region})
	}
	if err != nil || b.spec.Versioning == nil {
		return err
	}
	switch versioning, err := b.admin.GetBucketVersioning(ctx, b.name); {
	case err != nil, versioning.Enabled() == *b.spec.Versioning:
		return err
	case *b.spec.Versioning:
		return b.admin.EnableVersioning(ctx, b.name)
	default:
		return b.admin.SuspendVersioning(ctx, b.name)
	}
}

// Delete implements External.
func (b *Bucket) Delete(ctx context.Context) error {
	if exists, err := b.Exists(ctx); !exists {
		return err
	}
	if err := b.empty(ctx); err != nil {
		return fmt.Errorf("empty the bucket: %w", err)
	}
	if err := b.admin.RemoveBucket(ctx, b.name); err != nil {
		return err
	}
	return confirmGone(ctx, b)
}

func (b *Bucket) empty(ctx context.Context) error {
	// A store that cannot say has no versions.
	versioning, _ := b.admin.GetBucketVersioning(ctx, b.name)
	var unlisted error
	objects := func(yield func(minio.ObjectInfo) bool) {
		for o := range b.admin.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Recursive: true, WithVersions: versioning.Status != ""}) {
			if unlisted = o.Err; unlisted != nil || !yield(o) {
				return
			}
		}
	}
	results, err := b.admin.RemoveObjectsWithIter(ctx, b.name, objects, minio.RemoveObjectsOptions{})
	if err != nil {
		return err
	}
	for result := range results {
		err = cmp.Or(err, result.Err)
	}
	return cmp.Or(err, unlisted)
}

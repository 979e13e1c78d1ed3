package draft

import (
	"context"
	"encoding/base64"
	"path"
	"slices"
	"strings"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/workflow/restore/target"
)

// OpensRepository is why one of the RepositorySecrets is left alone.
const OpensRepository = "opens the repository that this restore reads"

// RepositorySecrets are those by which the cluster reaches the repository that
// is being read. An older password or key would lock every later backup out.
type RepositorySecrets struct {
	// location is empty if the restore reads no repository.
	location string
	// ofBucket are the password and the server's credentials of a claimed bucket.
	ofBucket []object.Key
}

// Include reports whether a live object is one of them.
func (s RepositorySecrets) Include(live *object.Object) bool {
	if !live.Key.Is(object.Secret) || s.location == "" {
		return false
	}
	location, _ := base64.StdEncoding.DecodeString(live.Get("data.location").Str) // The server has checked it.
	return slices.Contains(s.ofBucket, live.Key) || live.Get("data.password").Exists() && sameRepository(string(location), s.location)
}

// ReadRepositorySecrets finds those of the repository at a location.
func ReadRepositorySecrets(ctx context.Context, t target.Cluster, location string) RepositorySecrets {
	secrets := RepositorySecrets{location: location}
	if _, served := t.Served.Lookup(object.ManagedResource); !served {
		return secrets
	}
	// Whoever may not list resources is a claimant, who cannot write their Secrets either.
	resources, _ := cluster.ManagedResources.List(ctx, t.Client, cluster.ListOptions{})
	for _, resource := range resources {
		for _, secret := range []*v1alpha1.SecretReference{resource.Spec.RepositoryPasswordRef, new(resource.Spec.Credentials())} {
			if secret != nil && sameRepository(resource.Address(), secrets.location) {
				secrets.ofBucket = append(secrets.ofBucket, cluster.Secrets.Key(secret.Namespace, secret.Name))
			}
		}
	}
	return secrets
}

// sameRepository goes by bucket and prefix, since a cluster and a laptop often know one server by two names.
func sameRepository(a, b string) bool {
	place := func(location string) string {
		address, isS3 := strings.CutPrefix(strings.TrimSpace(location), "s3:")
		if !isS3 {
			return path.Clean(address)
		}
		for _, scheme := range []string{"https:", "http:", "//"} {
			address = strings.TrimPrefix(address, scheme)
		}
		_, bucket, _ := strings.Cut(address, "/")
		return "s3:" + path.Clean(bucket)
	}
	return place(a) == place(b)
}

package managed

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/managed/provider"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
)

// passwordLabel is "true" on the Secrets that hold repositories' passwords.
const passwordLabel = object.Prefix + "repository-password"

// Repositories opens the repositories in claimed buckets.
type Repositories struct {
	// Client must be able to read resources and their servers' credentials.
	Client *cluster.Client
	Dial   provider.Dialer
}

// Open returns the store and the password of a claim's repository. With create,
// a bucket that has no password yet gets one. The store's credentials reach that
// bucket alone, and are renewed for as long as the claim has it.
func (p Repositories) Open(ctx context.Context, claim *v1alpha1.ManagedResourceClaim, create bool) (store backend.S3Config, password string, err error) {
	r, bucket, err := p.bucketOf(ctx, claim)
	if err != nil {
		return store, "", err
	}
	keys := &renewingKeys{issue: func(ctx context.Context) (credentials.Value, error) {
		_, bucket, err := p.bucketOf(ctx, claim)
		if err != nil {
			return credentials.Value{}, err
		}
		return bucket.Session(ctx)
	}}
	// Asked for now, so that a store which has none is refused before any change.
	if _, err := keys.RetrieveWithCredContext(&credentials.CredContext{Context: ctx}); errors.Is(err, provider.ErrCannotScope) {
		return store, "", report.Refuse(err)
	} else if err != nil {
		return store, "", err
	}
	store = bucket.Store()
	store.Provider, store.ShortLived = keys, true
	password, err = p.password(ctx, r, create)
	if err == nil && create && !claim.Status.HoldsRepository {
		err = p.markClaim(ctx, claim)
	}
	return store, password, err
}

// markClaim does not wait for the controller, since the first backup is about to read the claim.
func (p Repositories) markClaim(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) error {
	patch := []byte(`{"status": {"holdsRepository": true}}`)
	if _, err := p.Client.Patch(ctx, cluster.ManagedClaims.Resource, claim.Namespace, claim.Name, types.MergePatchType, patch, asStatus); err != nil {
		return fmt.Errorf("note the repository on the claim: %w", err)
	}
	return nil
}

func (p Repositories) bucketOf(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) (r *v1alpha1.ManagedResource, _ *provider.Bucket, err error) {
	if name := claim.ResourceName(); name != "" {
		if r, err = find(ctx, p.Client, cluster.ManagedResources, "", name); err != nil {
			return nil, nil, err
		}
	}
	switch {
	case r == nil || !r.IsBoundTo(claim.UID) || !r.Owns() || r.Status.BindingPhase != v1alpha1.Bound:
		why := "see whether the operator runs"
		if ready := meta.FindStatusCondition(claim.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
			why = ready.Message
		}
		return nil, nil, report.Refusef("the claim is not bound: %s", why)
	case r.Spec.S3 == nil:
		return nil, nil, report.Refusef("ManagedResource %s is no bucket; name a claim of a class with spec.s3", r.Name)
	case !r.Retains():
		return nil, nil, report.Refusef("ManagedResource %s has the reclaim policy Delete, so deleting the namespace would delete its backups; "+
			"use a class whose policy is Retain, or have the cluster's admin set that on the resource", r.Name)
	}
	access, err := accessTo(ctx, p.Client, r, p.Dial)
	if err != nil {
		return nil, nil, err
	}
	bucket, err := provider.NewBucket(r.Spec.S3, r.ExternalName(), access)
	return r, bucket, err
}

// passwordRef says where a bucket's password is, or would be put. That is beside
// the admin's credentials, and depends on the bucket alone, so the password
// outlives the claim, its namespace and the resource.
func passwordRef(r *v1alpha1.ManagedResource) v1alpha1.SecretReference {
	if r.Spec.RepositoryPasswordRef != nil {
		return *r.Spec.RepositoryPasswordRef
	}
	digest := sha256.Sum256([]byte(r.Address()))
	return v1alpha1.SecretReference{Namespace: r.Spec.Credentials().Namespace, Name: fmt.Sprintf("repository-%s-%x", r.ExternalName(), digest[:4])}
}

// readPassword returns "" if there is none.
func readPassword(ctx context.Context, c *cluster.Client, reference v1alpha1.SecretReference) (string, error) {
	secret, err := find(ctx, c, cluster.Secrets, reference.Namespace, reference.Name)
	if secret == nil {
		return "", err
	}
	return provider.ValuesOf(secret.Data)["password"], nil
}

func (p Repositories) password(ctx context.Context, r *v1alpha1.ManagedResource, create bool) (string, error) {
	reference, recorded := passwordRef(r), r.Spec.RepositoryPasswordRef != nil
	if create && !recorded {
		_, err := cluster.Secrets.Create(ctx, p.Client, reference.Namespace, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{
				Name: reference.Name, Labels: map[string]string{passwordLabel: "true"}, Annotations: map[string]string{object.PruneAnnotation: "false"},
			},
			Data: provider.Values{"location": r.Address(), "password": rand.Text() + rand.Text()}.Data(),
		}, cluster.WriteOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return "", fmt.Errorf("store the repository's password in Secret %s: %w", reference, err)
		}
		patch := map[string]any{"spec": map[string]any{"repositoryPasswordRef": reference}}
		if _, err := cluster.ManagedResources.Merge(ctx, p.Client, "", r.Name, patch); err != nil {
			return "", fmt.Errorf("note the repository's password on ManagedResource %s: %w", r.Name, err)
		}
	}
	password, err := readPassword(ctx, p.Client, reference)
	switch {
	case err != nil || password != "":
		return password, err
	case recorded:
		return "", report.Refusef("the repository's password is missing; the cluster's admin must put the exported one into Secret %s, under the key password", reference)
	}
	return "", report.Refusef("%w: no Backup of this cluster has used the bucket; if another's has, the cluster's admin must put its exported password "+
		"into Secret %s, under the key password", repo.ErrNoRepository, reference)
}

// Password is what opens a bucket's repository, with or without a cluster.
type Password struct {
	*report.Report
	Repository string `json:"repository,omitempty"`
	Password   string `json:"password,omitempty"`
}

// ExportPassword returns the password of the repository in the bucket of managedresource/NAME.
func ExportPassword(ctx context.Context, c *cluster.Client, what string) (*Password, error) {
	kind, resource := parseWhat(what)
	result := &Password{Report: report.New("repo", resource)}
	if kind == nil || kind.GroupKind() != object.ManagedResource {
		return result, report.Refusef("%q is not managedresource/NAME; 'kubectl get mrc' shows each claim's resource", what)
	}
	r, err := find(ctx, c, cluster.ManagedResources, "", resource)
	switch {
	case err != nil:
		return result, err
	case r == nil:
		return result, report.Refusef("there is no ManagedResource %s; the passwords of deleted ones are in the Secrets labelled %s", resource, passwordLabel)
	case r.Spec.S3 == nil:
		return result, report.Refusef("ManagedResource %s is no bucket, so it holds no repository", resource)
	}
	result.Repository = r.Address()
	result.Password, err = Repositories{Client: c}.password(ctx, r, false)
	return result, err
}

// renewingKeys asks for new credentials once half the time of the last is over.
// While that fails, the last serve until they expire. Its caller holds a lock.
type renewingKeys struct {
	issue   func(context.Context) (credentials.Value, error)
	last    credentials.Value
	renewAt time.Time
}

func (k *renewingKeys) IsExpired() bool { return !time.Now().Before(k.renewAt) }

func (k *renewingKeys) Retrieve() (credentials.Value, error) {
	return k.RetrieveWithCredContext(&credentials.CredContext{})
}

func (k *renewingKeys) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	ctx := cc.Context
	if ctx == nil {
		ctx = context.Background()
	}
	keys, err := k.issue(ctx)
	if err == nil {
		k.last = keys
	} else if report.IsRefusal(err) || time.Now().After(k.last.Expiration) {
		return credentials.Value{}, err
	}
	k.renewAt = time.Now().Add(time.Until(k.last.Expiration) / 2)
	return k.last, nil
}

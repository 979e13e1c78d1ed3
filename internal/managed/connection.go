package managed

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/managed/provider"
)

// connect keeps credentials for this resource in the Secret that its claim names.
func (s *resourceSync) connect(ctx context.Context, external provider.External, claim *v1alpha1.ManagedResourceClaim) error {
	reference := claim.Spec.WriteConnectionSecretToRef
	if reference == nil {
		return nil
	}
	secret, err := find(ctx, s.Client, cluster.Secrets, claim.Namespace, reference.Name)
	if err != nil {
		return err
	}
	var held provider.Values
	switch {
	case secret == nil:
	case metav1.IsControlledBy(secret, claim):
		held = provider.ValuesOf(secret.Data)
	case !isLeftOver(secret, claim):
		return notReadyf(reasonSecretConflict, "Secret %s/%s exists, and is not this claim's; delete it, or name another in the claim's spec.writeConnectionSecretToRef",
			secret.Namespace, secret.Name)
	}
	values, err := external.Grant(ctx, string(claim.UID), held)
	if errors.Is(err, provider.ErrCannotScope) {
		return notReady{reasonCannotScope, err.Error()}
	} else if err != nil {
		return fmt.Errorf("get credentials for the claim: %w", err)
	}
	if err := s.addRepository(ctx, values); err != nil {
		return err
	}
	fill := func(secret *corev1.Secret) {
		secret.Data = values.Data()
		secret.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: cluster.ManagedClaims.Kind, Name: claim.Name, UID: claim.UID, Controller: new(true),
		}}
	}
	if secret != nil {
		return amend(ctx, s.Client, cluster.Secrets, secret, asBinder, fill)
	}
	secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: reference.Name}, Type: v1alpha1.ConnectionSecretType}
	fill(secret)
	_, err = cluster.Secrets.Create(ctx, s.Client, claim.Namespace, secret, asBinder)
	return err
}

// isLeftOver reports whether a Secret was written for an earlier claim of this
// name. Its type does not tell, since a copy of another claim's has that too.
func isLeftOver(secret *corev1.Secret, claim *v1alpha1.ManagedResourceClaim) bool {
	owner := metav1.GetControllerOf(secret)
	return secret.Type == v1alpha1.ConnectionSecretType && owner != nil && owner.Kind == cluster.ManagedClaims.Kind && owner.Name == claim.Name
}

// addRepository lets a team open the repository in its bucket without the operator.
func (s *resourceSync) addRepository(ctx context.Context, values provider.Values) (err error) {
	if s.r.Spec.S3 == nil || s.r.Spec.RepositoryPasswordRef == nil {
		return nil
	}
	password, err := readPassword(ctx, s.Client, *s.r.Spec.RepositoryPasswordRef)
	if password != "" {
		values["location"], values["password"] = s.r.Address(), password
	}
	return err
}

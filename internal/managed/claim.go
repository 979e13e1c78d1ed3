package managed

import (
	"cmp"
	"context"
	"errors"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
)

// SyncClaim binds a claim, or lets a deleted one go once its resource's policy has been carried out.
func (c *Controller) SyncClaim(ctx context.Context, namespace, name string) error {
	claim, err := find(ctx, c.Client, cluster.ManagedClaims, namespace, name)
	if claim == nil || isFinalized(claim) {
		return err
	}
	status := claim.Status.DeepCopy()
	status.BindingPhase = cmp.Or(status.BindingPhase, v1alpha1.Unbound)
	if claim.DeletionTimestamp == nil {
		err = c.bind(ctx, claim, status)
	} else if err = c.awaitRelease(ctx, claim); err == nil {
		return amend(ctx, c.Client, cluster.ManagedClaims, claim, asBinder, removeFinalizer)
	}
	available := "bound to ManagedResource " + claim.ResourceName()
	if claim.Annotations[v1alpha1.ExternalNameAnnotation] != "" {
		available += "; the annotation " + v1alpha1.ExternalNameAnnotation + " has no effect on a claim"
	}
	err = c.conclude(ctx, claim, &status.BindingStatus, available, err)
	return errors.Join(err, amend(ctx, c.Client, cluster.ManagedClaims, claim, asStatus, func(stored *v1alpha1.ManagedResourceClaim) {
		stored.Status = *status
	}))
}

func (c *Controller) bind(ctx context.Context, claim *v1alpha1.ManagedResourceClaim, status *v1alpha1.ManagedResourceClaimStatus) error {
	if err := amend(ctx, c.Client, cluster.ManagedClaims, claim, asBinder, addFinalizer); err != nil {
		return err
	}
	r, err := c.resourceFor(ctx, claim)
	if errors.As(err, new(notReady)) {
		status.BindingPhase, status.ReclaimPolicy = v1alpha1.Unbound, ""
	}
	if err != nil {
		return err
	}
	if name := claim.ResourceName(); name != "" && name != r.Name && claim.Status.BindingPhase == v1alpha1.Bound {
		status.BindingPhase = v1alpha1.Unbound // Only then does the server let resourceRef change.
		return notReadyf(reasonProvisioning, "it is being handed ManagedResource %s", r.Name)
	}
	err = amend(ctx, c.Client, cluster.ManagedClaims, claim, asBinder, func(stored *v1alpha1.ManagedResourceClaim) {
		stored.Spec.ResourceRef = &v1alpha1.NameReference{Name: r.Name}
	})
	if err != nil {
		return err
	}
	return mirror(r, claim, status)
}

// resourceFor returns the resource that names a claim by its UID. If none does, it takes or makes one.
func (c *Controller) resourceFor(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) (*v1alpha1.ManagedResource, error) {
	if name := claim.ResourceName(); name != "" {
		if r, err := find(ctx, c.Client, cluster.ManagedResources, "", name); err != nil || r != nil && r.IsBoundTo(claim.UID) {
			return r, err
		}
	}
	all, err := cluster.ManagedResources.List(ctx, c.Client, cluster.ListOptions{})
	if err != nil {
		return nil, err
	}
	r, err := chooseResource(claim, all)
	switch {
	case err != nil:
		return nil, err
	case r == nil:
		return c.provision(ctx, claim)
	case r.IsBoundTo(claim.UID):
		return r, nil
	}
	return r, amend(ctx, c.Client, cluster.ManagedResources, r, asBinder, func(stored *v1alpha1.ManagedResource) {
		stored.Spec.ClaimRef = referenceTo(claim)
		addFinalizer(stored)
	})
}

func (c *Controller) provision(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) (*v1alpha1.ManagedResource, error) {
	classes, err := cluster.ManagedClasses.List(ctx, c.Client, cluster.ListOptions{})
	if err != nil {
		return nil, err
	}
	class, err := chooseClass(claim.Spec, classes)
	if err != nil {
		return nil, err
	}
	return cluster.ManagedResources.Create(ctx, c.Client, "", newResource(claim, class), cluster.WriteOptions{})
}

func (c *Controller) awaitRelease(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) error {
	all, err := cluster.ManagedResources.List(ctx, c.Client, cluster.ListOptions{})
	if err != nil {
		return err
	}
	return pendingRelease(claim, all)
}

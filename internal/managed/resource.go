package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/managed/provider"
	"davit.dev/davit/internal/model/object"
)

// serverTimeout bounds one sync's work on a server. A large bucket is emptied over several.
const serverTimeout = 5 * time.Minute

// resourceSync is one pass over one resource.
type resourceSync struct {
	*Controller
	r *v1alpha1.ManagedResource
	// status is what the resource's is to be.
	status *v1alpha1.ManagedResourceStatus
}

// SyncResource drives a resource's bucket or database to its spec, keeps its
// claim's credentials good, and carries out its reclaim policy.
func (c *Controller) SyncResource(ctx context.Context, name string) error {
	r, err := find(ctx, c.Client, cluster.ManagedResources, "", name)
	if r == nil || isFinalized(r) {
		return err
	}
	s := &resourceSync{Controller: c, r: r, status: r.Status.DeepCopy()}
	b, err := s.observe(ctx)
	if err != nil {
		return err
	}
	working, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	if dutyOf(r, b) == destroy {
		err = s.spareIfUninstalled(working)
	}
	if err == nil {
		var gone bool
		if gone, err = s.carryOut(working, dutyOf(r, b), b.claim); gone {
			return err
		}
	}
	available := r.Address() + " is as its spec says"
	if r.DeletionTimestamp != nil {
		available += "; this resource is deleted only after its claim"
	}
	err = c.conclude(ctx, r, &s.status.BindingStatus, available, err)
	return errors.Join(err, s.saveStatus(ctx))
}

// carryOut reports whether the resource is gone, so that it has no status to write.
func (s *resourceSync) carryOut(ctx context.Context, d duty, claim *v1alpha1.ManagedResourceClaim) (gone bool, err error) {
	switch d {
	case serve:
		return false, s.serve(ctx, claim)
	case retain:
		return false, s.retain(ctx)
	case deleteResource:
		err = cluster.ManagedResources.Delete(ctx, s.Client, "", s.r.Name, cluster.DeleteOptions{UID: s.r.UID})
		return err == nil, err
	case letGo:
		// Retain is the way out when a server is gone for good, so this cannot hold it up.
		if err := s.revoke(ctx); err != nil {
			s.Tell(ctx, s.r, false, "NotRevoked", err.Error())
		}
	case destroy:
		if err := s.destroy(ctx); err != nil {
			return false, fmt.Errorf("delete %s: %w; or have spec.reclaimPolicy set to Retain, to leave it there", s.r.Address(), err)
		}
		s.Tell(ctx, s.r, true, "Deleted", "deleted "+s.r.Address())
	}
	return true, s.amend(context.WithoutCancel(ctx), removeFinalizer)
}

func (s *resourceSync) amend(ctx context.Context, change func(*v1alpha1.ManagedResource)) error {
	return amend(ctx, s.Client, cluster.ManagedResources, s.r, asBinder, change)
}

func (s *resourceSync) saveStatus(ctx context.Context) error {
	return amend(ctx, s.Client, cluster.ManagedResources, s.r, asStatus, func(r *v1alpha1.ManagedResource) { r.Status = *s.status })
}

// observe finds the resource's claim. It records a release at once, since
// the claim waits for that and the server may be down.
func (s *resourceSync) observe(ctx context.Context) (binding, error) {
	err := s.amend(ctx, func(r *v1alpha1.ManagedResource) {
		addFinalizer(r)
		metav1.SetMetaDataAnnotation(&r.ObjectMeta, v1alpha1.ExternalNameAnnotation, r.ExternalName())
	})
	var named *v1alpha1.ManagedResourceClaim
	reference := s.r.Spec.ClaimRef
	if err == nil && reference != nil && reference.UID != "" {
		named, err = find(ctx, s.Client, cluster.ManagedClaims, reference.Namespace, reference.Name)
	}
	if err != nil {
		return binding{}, err
	}
	b := bindingOf(s.r, named)
	if s.status.BindingPhase = b.phase; b.phase != v1alpha1.Released {
		return b, nil
	}
	s.status.ClaimUID = cmp.Or(s.status.ClaimUID, reference.UID)
	if err := s.spareIfUninstalled(ctx); err != nil {
		return b, err
	}
	return b, s.saveStatus(ctx)
}

// spareIfUninstalled sets Retain on a resource that, or whose claim, is going
// with its whole kind. Whoever removes davit has not asked for data to go.
func (s *resourceSync) spareIfUninstalled(ctx context.Context) error {
	if s.r.Retains() {
		return nil
	}
	for _, kind := range []object.Resource{cluster.ManagedClaims.Resource, cluster.ManagedResources.Resource} {
		definition, err := s.Client.Get(ctx, cluster.CustomResourceDefinitions, "", kind.Plural+"."+kind.Group)
		if apierrors.IsNotFound(err) || err == nil && definition.Terminating {
			s.Tell(ctx, s.r, false, "Retained", "the kind "+kind.Kind+" is being removed, so the reclaim policy is set to Retain")
			return s.amend(ctx, func(r *v1alpha1.ManagedResource) { r.Spec.ReclaimPolicy = v1alpha1.ReclaimRetain })
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *resourceSync) external(ctx context.Context) (provider.External, error) {
	access, err := accessTo(ctx, s.Client, s.r, s.Dial)
	if err != nil {
		return nil, err
	}
	return provider.New(s.r.Spec.Provider, s.r.ExternalName(), access)
}

// serve takes nil for a resource that has no claim.
func (s *resourceSync) serve(ctx context.Context, claim *v1alpha1.ManagedResourceClaim) error {
	external, err := s.external(ctx)
	if err != nil {
		return err
	}
	if err := s.ensure(ctx, external); err != nil || claim == nil {
		return err
	}
	if last := s.status.ClaimUID; last != "" && last != claim.UID {
		if err := external.Revoke(ctx, provider.Everyone); err != nil {
			return fmt.Errorf("revoke the former claim's credentials: %w", err)
		}
	}
	// Recorded before the grant, so that a release after a crash knows whose credentials to end.
	if s.status.ClaimUID != claim.UID {
		s.status.ClaimUID = claim.UID
		if err := s.saveStatus(ctx); err != nil {
			return err
		}
	}
	s.status.BindingPhase = v1alpha1.Bound
	return s.connect(ctx, external, claim)
}

func (s *resourceSync) ensure(ctx context.Context, external provider.External) error {
	address, owned := s.r.Address(), s.r.Owns()
	exists, err := external.Exists(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("look for %s: %w", address, err)
	case !owned:
		if err := s.own(ctx, exists); err != nil {
			return err
		}
	case !exists && meta.IsStatusConditionTrue(s.status.Conditions, v1alpha1.ConditionReady):
		s.Tell(ctx, s.r, false, "Recreated", address+" had been deleted, and is made again, empty")
	}
	if err := external.Ensure(ctx); err != nil {
		// Whatever later appears under a name that an admin chose is someone else's.
		// Under a generated name, it is this request's own doing.
		if !owned && s.r.Spec.ClassRef == nil {
			if created, err := external.Exists(ctx); !created && err == nil {
				s.status.Address = ""
			}
		}
		return fmt.Errorf("set up %s: %w", address, err)
	}
	return nil
}

// own records an address as this resource's. That comes before the creation, so
// that after a crash what was created is neither refused as a stranger's nor leaked.
func (s *resourceSync) own(ctx context.Context, exists bool) error {
	s.owning.Lock()
	defer s.owning.Unlock()
	all, err := cluster.ManagedResources.List(ctx, s.Client, cluster.ListOptions{})
	if err != nil {
		return err
	}
	if err := mayOwn(s.r, all, exists); err != nil {
		return err
	}
	address := s.r.Address()
	if former := s.status.Address; former != "" {
		s.Tell(ctx, s.r, false, "Abandoned", former+" is left as it is, since this resource now stands for "+address)
	}
	s.status.Address, s.status.Adopted = address, exists
	return s.saveStatus(ctx)
}

// retain does not repair what it keeps, which is the admin's to clear up.
func (s *resourceSync) retain(ctx context.Context) error {
	if err := s.adoptReleased(ctx); err != nil {
		return err
	}
	if err := s.revoke(ctx); err != nil {
		return err
	}
	return notReadyf(reasonReleased, "its claim was deleted, and %s is kept; hand it to a claim with '%s', or delete this resource",
		s.r.Address(), s.r.RebindCommand("NAMESPACE", "CLAIM"))
}

// adoptReleased takes the address of a resource that a restore created as
// Released. Otherwise a second resource could have it, and Delete would leak it.
func (s *resourceSync) adoptReleased(ctx context.Context) error {
	if s.r.Owns() || s.r.Spec.AdoptionPolicy != v1alpha1.AdoptionAdopt {
		return nil
	}
	external, err := s.external(ctx)
	if err != nil {
		return err
	}
	exists, err := external.Exists(ctx)
	if err != nil {
		return fmt.Errorf("look for %s: %w", s.r.Address(), err)
	} else if !exists {
		return nil
	}
	return s.own(ctx, exists)
}

// revoke ends the credentials of this cluster's claim. Another cluster's may still be in use.
func (s *resourceSync) revoke(ctx context.Context) error {
	if !s.r.Owns() || s.status.ClaimUID == "" {
		return nil
	}
	external, err := s.external(ctx)
	if err == nil {
		err = external.Revoke(ctx, string(s.status.ClaimUID))
	}
	if err != nil {
		return fmt.Errorf("revoke the former claim's credentials: %w", err)
	}
	return nil
}

func (s *resourceSync) destroy(ctx context.Context) error {
	external, err := s.external(ctx)
	if err != nil {
		return err
	}
	return external.Delete(ctx)
}

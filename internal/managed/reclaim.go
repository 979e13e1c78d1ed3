package managed

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"davit.dev/davit/api/v1alpha1"
)

// A duty is what one sync does about a resource.
type duty string

const (
	// serve looks after a resource that is unbound, or whose claim lives.
	serve duty = "serve"
	// retain ends the deleted claim's credentials, and keeps all else for the admin.
	retain duty = "retain"
	// deleteResource deletes the object, which brings the next sync.
	deleteResource duty = "delete"
	// letGo lets a deleted object go, and leaves its bucket or database.
	letGo duty = "let go"
	// destroy lets it go only after its bucket or database. No other duty loses data.
	destroy duty = "destroy"
)

// A binding is how a resource stands with the claim that it names.
type binding struct {
	phase v1alpha1.BindingPhase
	// claim is nil unless that very claim exists and is not being deleted.
	claim *v1alpha1.ManagedResourceClaim
}

// bindingOf takes the claim that has the name in a resource's claimRef, or nil. Only serving a claim makes the phase Bound.
func bindingOf(r *v1alpha1.ManagedResource, named *v1alpha1.ManagedResourceClaim) binding {
	switch reference := r.Spec.ClaimRef; {
	case reference == nil || reference.UID == "":
		return binding{phase: v1alpha1.Unbound}
	case named == nil || named.UID != reference.UID || named.DeletionTimestamp != nil:
		return binding{phase: v1alpha1.Released}
	case r.Status.BindingPhase == v1alpha1.Bound && r.Status.ClaimUID == named.UID:
		return binding{v1alpha1.Bound, named}
	}
	return binding{v1alpha1.Unbound, named}
}

// dutyOf carries the reclaim policy out only once no claim uses a resource, and never on what the resource does not own.
func dutyOf(r *v1alpha1.ManagedResource, b binding) duty {
	switch deleted := r.DeletionTimestamp != nil; {
	case b.claim != nil || !deleted && b.phase != v1alpha1.Released:
		return serve
	case deleted && (r.Retains() || !r.Owns()):
		return letGo
	case deleted:
		return destroy
	case r.Retains():
		return retain
	}
	return deleteResource
}

// mayOwn says why a resource cannot take its address, or is nil. exists says that something is there.
func mayOwn(r *v1alpha1.ManagedResource, all []*v1alpha1.ManagedResource, exists bool) error {
	address := r.Address()
	for _, other := range all {
		if other.Status.Address == address && other.UID != r.UID {
			return notReadyf(reasonExists, "%s belongs to ManagedResource %s; use that one, or change the annotation %s",
				address, other.Name, v1alpha1.ExternalNameAnnotation)
		}
	}
	if exists && r.Spec.AdoptionPolicy != v1alpha1.AdoptionAdopt {
		return notReadyf(reasonExists, "%s exists already; set spec.adoptionPolicy to Adopt to take it over, or change the annotation %s",
			address, v1alpha1.ExternalNameAnnotation)
	}
	return nil
}

// pendingRelease returns nil once no resource has anything left to do for a deleted claim.
func pendingRelease(claim *v1alpha1.ManagedResourceClaim, all []*v1alpha1.ManagedResource) error {
	for _, r := range all {
		switch ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady); {
		case !r.IsBoundTo(claim.UID), isFinalized(r), r.Retains() && r.Status.BindingPhase == v1alpha1.Released:
		case ready != nil && (ready.Reason == reasonFailed || ready.Reason == reasonNotEnabled):
			return faultOf(r)
		default:
			return notReadyf(reasonDeleting, "waiting for the reclaim policy of ManagedResource %s to be carried out", r.Name)
		}
	}
	return nil
}

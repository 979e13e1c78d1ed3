package managed

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

// chooseResource returns the resource that a claim has or may take, or nil if one is to be made for it.
func chooseResource(claim *v1alpha1.ManagedResourceClaim, all []*v1alpha1.ManagedResource) (*v1alpha1.ManagedResource, error) {
	// After a crash, or if the claim was replaced by its manifest, only the resource knows.
	if r := boundTo(claim, all); r != nil {
		return r, nil
	}
	name := claim.ResourceName()
	i := slices.IndexFunc(all, func(r *v1alpha1.ManagedResource) bool { return r.Name == name || name == "" && isReservedFor(r, claim) })
	switch {
	case claim.Status.ResourceUID != "" && (i < 0 || !isReservedFor(all[i], claim)):
		return nil, notReadyf(reasonLost, "its resource is gone, or was handed to another claim; "+
			"delete this claim, or have the cluster's admin give it one with 'davit rebind'")
	case i >= 0:
		return all[i], mayTake(all[i], claim)
	case name != "":
		return nil, notReadyf(reasonNoResource, "there is no ManagedResource %s; wait for it, or remove spec.resourceRef to get a new, empty one", name)
	}
	return nil, nil
}

func boundTo(claim *v1alpha1.ManagedResourceClaim, all []*v1alpha1.ManagedResource) *v1alpha1.ManagedResource {
	if i := slices.IndexFunc(all, func(r *v1alpha1.ManagedResource) bool { return r.IsBoundTo(claim.UID) }); i >= 0 {
		return all[i]
	}
	return nil
}

func isReservedFor(r *v1alpha1.ManagedResource, claim *v1alpha1.ManagedResourceClaim) bool {
	return r.Spec.ClaimRef != nil && *r.Spec.ClaimRef == v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name}
}

func referenceTo(claim *v1alpha1.ManagedResourceClaim) *v1alpha1.ClaimReference {
	return &v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

// mayTake says why a claim cannot have a resource that it is not bound to, or is nil.
func mayTake(r *v1alpha1.ManagedResource, claim *v1alpha1.ManagedResourceClaim) error {
	switch {
	case r.DeletionTimestamp != nil:
		return notReadyf(reasonNoResource, "ManagedResource %s is being deleted; name another", r.Name)
	case isReservedFor(r, claim):
	case r.Spec.ClaimRef == nil && (r.Spec.AdoptionPolicy == v1alpha1.AdoptionAdopt || r.Status.Adopted):
		return notReadyf(reasonNotReserved, "ManagedResource %s adopts existing data, so only the claim that it names can have it; "+
			"ask the cluster's admin to set its spec.claimRef to {namespace: %s, name: %s}", r.Name, claim.Namespace, claim.Name)
	case r.Spec.ClaimRef == nil && !r.Owns():
		// Its name may turn out to be taken, and the admin may then adopt what is there.
		return cmp.Or(faultOf(r), waitingFor(r))
	case r.Spec.ClaimRef == nil:
	case r.Status.BindingPhase == v1alpha1.Released && r.Spec.ClaimRef.UID != "":
		return notReadyf(reasonReleased, "ManagedResource %s is Released, and holds an earlier claim's data; the cluster's admin can hand it over with '%s'",
			r.Name, r.RebindCommand(claim.Namespace, claim.Name))
	default:
		return notReadyf(reasonTaken, "ManagedResource %s belongs to another claim; name another", r.Name)
	}
	return nil
}

// mirror shows a resource's state on its claim.
func mirror(r *v1alpha1.ManagedResource, claim *v1alpha1.ManagedResourceClaim, status *v1alpha1.ManagedResourceClaimStatus) error {
	status.ResourceUID, status.ReclaimPolicy, status.ClassName = r.UID, cmp.Or(r.Spec.ReclaimPolicy, v1alpha1.ReclaimRetain), ""
	status.HoldsRepository = r.Spec.RepositoryPasswordRef != nil
	if r.Spec.ClassRef != nil {
		status.ClassName = r.Spec.ClassRef.Name
	}
	status.BindingPhase = v1alpha1.Unbound
	if r.Status.BindingPhase == v1alpha1.Bound && r.Status.ClaimUID == claim.UID {
		status.BindingPhase = v1alpha1.Bound
	}
	if status.BindingPhase != v1alpha1.Bound {
		return cmp.Or(faultOf(r), waitingFor(r))
	}
	return faultOf(r)
}

// faultOf says to a claim why a resource is not ready, or is nil.
func faultOf(r *v1alpha1.ManagedResource) error {
	ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.Status == metav1.ConditionTrue || ready.Reason == reasonReleased {
		return nil
	}
	return notReadyf(ready.Reason, "ManagedResource %s: %s", r.Name, ready.Message)
}

func waitingFor(r *v1alpha1.ManagedResource) error {
	return notReadyf(reasonProvisioning, "waiting for ManagedResource %s", r.Name)
}

// newResource returns one that is bound from its first instant.
func newResource(claim *v1alpha1.ManagedResourceClaim, class *v1alpha1.ManagedResourceClass) *v1alpha1.ManagedResource {
	name := provisionedName(claim)
	return &v1alpha1.ManagedResource{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: object.ManagedResource.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.ExternalNameAnnotation: name}, Finalizers: []string{finalizer}},
		Spec: v1alpha1.ManagedResourceSpec{
			Provider: class.Spec.Provider, ReclaimPolicy: cmp.Or(class.Spec.ReclaimPolicy, v1alpha1.ReclaimDelete),
			ClaimRef: referenceTo(claim), ClassRef: &v1alpha1.NameReference{Name: class.Name},
		},
	}
}

// provisionedName depends on the claim alone, so a request that is repeated
// cannot make a second resource. It suits both a bucket and a database.
func provisionedName(claim *v1alpha1.ManagedResourceClaim) string {
	const longestStem = 50
	stem, digest := claim.Namespace+"-"+strings.ReplaceAll(claim.Name, ".", "-"), sha256.Sum256([]byte(claim.UID))
	return fmt.Sprintf("%s-%x", strings.TrimRight(stem[:min(len(stem), longestStem)], "-"), digest[:6])
}

// chooseClass returns the first by name of the classes that a claim accepts.
func chooseClass(spec v1alpha1.ManagedResourceClaimSpec, classes []*v1alpha1.ManagedResourceClass) (*v1alpha1.ManagedResourceClass, error) {
	accepts := (*v1alpha1.ManagedResourceClass).IsDefault
	lack := "no class is annotated " + v1alpha1.DefaultClassAnnotation + `: "true"; name one in spec.classRef`
	switch {
	case spec.ClassRef != nil:
		accepts = func(class *v1alpha1.ManagedResourceClass) bool { return class.Name == spec.ClassRef.Name }
		lack = "there is no ManagedResourceClass " + spec.ClassRef.Name + "; name another in spec.classRef"
	case spec.ClassSelector != nil:
		selector, err := metav1.LabelSelectorAsSelector(spec.ClassSelector)
		if err != nil {
			return nil, notReadyf(reasonNoClass, "spec.classSelector is not valid: %v", err)
		}
		accepts = func(class *v1alpha1.ManagedResourceClass) bool { return selector.Matches(labels.Set(class.Labels)) }
		lack = "no class has the labels " + selector.String() + "; change spec.classSelector"
	}
	var chosen *v1alpha1.ManagedResourceClass
	for _, class := range classes {
		if accepts(class) && class.DeletionTimestamp == nil && (chosen == nil || class.Name < chosen.Name) {
			chosen = class
		}
	}
	if chosen == nil {
		return nil, notReady{reasonNoClass, lack}
	}
	return chosen, nil
}

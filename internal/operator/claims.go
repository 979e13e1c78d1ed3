package operator

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/managed"
	"davit.dev/davit/internal/operator/tenant"
)

const (
	claimWorkers = 8
	firstRetry   = 200 * time.Millisecond
)

func addClaims(_ context.Context, o *operator, mgr manager.Manager) error {
	c := &managed.Controller{
		Client: o.self, Dial: tenant.AdminEndpoints().Dial,
		Tell: func(ctx context.Context, resource managed.Object, good bool, reason, message string) {
			o.tell(ctx, resource, good, reason, message)
		},
	}
	err := builder.ControllerManagedBy(mgr).For(&v1alpha1.ManagedResourceClaim{}).
		Watches(&v1alpha1.ManagedResource{}, handler.EnqueueRequestsFromMapFunc(o.claimsOnResource)).
		Watches(&v1alpha1.ManagedResourceClass{}, handler.EnqueueRequestsFromMapFunc(o.claimsWithoutResource)).
		WithOptions(claimOptions()).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return afterSync(c.SyncClaim(ctx, request.Namespace, request.Name), 0)
		}))
	if err != nil {
		return err
	}
	// A resource's own status must not wake it, or a failing server would be asked without pause.
	edited := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	return builder.ControllerManagedBy(mgr).For(&v1alpha1.ManagedResource{}, edited).
		Watches(&v1alpha1.ManagedResourceClaim{}, handler.EnqueueRequestsFromMapFunc(o.resourcesOfClaim), edited).
		WithOptions(claimOptions()).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			if o.cached.Get(ctx, request.NamespacedName, &v1alpha1.ManagedResource{}) != nil {
				return reconcile.Result{}, nil // It is gone, or its arrival in the cache brings the next call.
			}
			return afterSync(c.SyncResource(ctx, request.Name), managed.SyncInterval)
		}))
}

func claimOptions() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: claimWorkers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, managed.SyncInterval),
	}
}

// afterSync keeps lost races, which are routine, out of the log.
func afterSync(err error, next time.Duration) (reconcile.Result, error) {
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return reconcile.Result{RequeueAfter: firstRetry}, nil
	case err != nil:
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: next}, nil
}

func (o *operator) claimsWhere(ctx context.Context, matches func(*v1alpha1.ManagedResourceClaim) bool) (requests []reconcile.Request) {
	var claims v1alpha1.ManagedResourceClaimList
	_ = o.cached.List(ctx, &claims, client.UnsafeDisableDeepCopy) // The cache fails only when the operator stops.
	for i := range claims.Items {
		if claim := &claims.Items[i]; matches(claim) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(claim)})
		}
	}
	return requests
}

func (o *operator) claimsWithoutResource(ctx context.Context, _ client.Object) []reconcile.Request {
	return o.claimsWhere(ctx, func(claim *v1alpha1.ManagedResourceClaim) bool { return claim.ResourceName() == "" })
}

// claimsOnResource finds the claim that a resource names, and those that name it.
func (o *operator) claimsOnResource(ctx context.Context, changed client.Object) []reconcile.Request {
	requests := o.claimsWhere(ctx, func(claim *v1alpha1.ManagedResourceClaim) bool { return claim.ResourceName() == changed.GetName() })
	if r, ok := changed.(*v1alpha1.ManagedResource); ok && r.Spec.ClaimRef != nil {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: r.Spec.ClaimRef.Namespace, Name: r.Spec.ClaimRef.Name}})
	}
	return requests
}

func (o *operator) resourcesOfClaim(ctx context.Context, claim client.Object) (requests []reconcile.Request) {
	var resources v1alpha1.ManagedResourceList
	_ = o.cached.List(ctx, &resources, client.UnsafeDisableDeepCopy) // The cache fails only when the operator stops.
	for i := range resources.Items {
		if r := &resources.Items[i]; r.IsBoundTo(claim.GetUID()) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(r)})
		}
	}
	return requests
}

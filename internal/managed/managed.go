// Package managed binds claims to managed resources, and carries out their
// reclaim policies, as Kubernetes does for volumes.
//
// A resource's spec.claimRef is the one record of a binding. It is written with
// a single conditional request, so of two claims only one gets a resource, and
// it keeps a deleted claim's UID, so nothing else can. SyncClaim only chooses a
// resource and reports on it. SyncResource alone talks to servers, so a grant
// never races with a revocation. What they decide is in binding.go and reclaim.go.
package managed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/managed/provider"
	"davit.dev/davit/internal/model/object"
)

// SyncInterval is how often each resource is to be compared with its server.
const SyncInterval = 30 * time.Second

// finalizer is on claims and on resources.
const finalizer = object.Prefix + "reclaim"

// Object is a claim or a resource.
type Object interface {
	metav1.Object
	runtime.Object
}

// Controller takes claims and resources a step towards what they should be. It
// reads nothing from a cache. Calls for one object must not overlap.
type Controller struct {
	Client *cluster.Client
	Dial   provider.Dialer
	// Tell announces a change.
	Tell func(ctx context.Context, o Object, good bool, reason, message string)

	// owning lets one resource at a time take an address.
	owning sync.Mutex
}

// The reasons of the condition Ready.
const (
	reasonAvailable      = "Available"
	reasonProvisioning   = "Provisioning"
	reasonNoClass        = "NoClass"
	reasonNoResource     = "NoResource"
	reasonTaken          = "ResourceTaken"
	reasonNotReserved    = "NotReserved"
	reasonNotEnabled     = "ClaimsNotEnabled"
	reasonLost           = "ResourceLost"
	reasonReleased       = "Released"
	reasonDeleting       = "Deleting"
	reasonExists         = "AlreadyExists"
	reasonCannotScope    = "CannotScope"
	reasonSecretConflict = "SecretConflict"
	reasonFailed         = "Failed"
)

// notReady is a state that trying again at once would not change.
type notReady struct{ reason, message string }

func (n notReady) Error() string { return n.message }

func notReadyf(reason, format string, args ...any) error {
	return notReady{reason, fmt.Sprintf(format, args...)}
}

// conclude sets the condition Ready from how a sync ended, and returns the error that is worth a retry.
func (c *Controller) conclude(ctx context.Context, o Object, status *v1alpha1.BindingStatus, available string, err error) error {
	if apierrors.IsConflict(err) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	ready := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reasonAvailable, Message: available, ObservedGeneration: o.GetGeneration(),
	}
	switch state, known := errors.AsType[notReady](err); {
	case known:
		ready.Reason, ready.Message, err = state.reason, state.message, nil
	case err != nil:
		ready.Reason, ready.Message = reasonFailed, err.Error()
	default:
		ready.Status = metav1.ConditionTrue
	}
	// A deletion is no news, and a namespace that is being deleted takes no events.
	if old := meta.FindStatusCondition(status.Conditions, ready.Type); ready.Reason != reasonDeleting && (old == nil || old.Reason != ready.Reason) {
		expected := slices.Contains([]string{reasonAvailable, reasonProvisioning, reasonReleased}, ready.Reason)
		c.Tell(ctx, o, expected, ready.Reason, ready.Message)
	}
	meta.SetStatusCondition(&status.Conditions, ready)
	return err
}

// amend stores a change to an object that nobody has changed since it was read.
// It sends only the difference, so fields that this davit does not know survive.
func amend[T any, P interface {
	*T
	Object
}](ctx context.Context, c *cluster.Client, kind cluster.Kind[T], o P, options cluster.WriteOptions, change func(P)) error {
	before, _ := o.DeepCopyObject().(P)
	after, _ := o.DeepCopyObject().(P)
	change(after)
	from, err := json.Marshal(before)
	to, toErr := json.Marshal(after)
	if err := errors.Join(err, toErr); err != nil || slices.Equal(from, to) {
		return err
	}
	before.SetResourceVersion("") // That puts it into the patch, as a precondition.
	if from, err = json.Marshal(before); err != nil {
		return err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil {
		return err
	}
	stored, err := c.Patch(ctx, kind.Resource, o.GetNamespace(), o.GetName(), types.MergePatchType, patch, options)
	if err != nil {
		return err
	}
	*o = *new(T)
	return stored.Decode(o)
}

var (
	asBinder = cluster.WriteOptions{FieldManager: object.BinderManager}
	asStatus = cluster.WriteOptions{FieldManager: object.BinderManager, Subresource: "status"}
)

func addFinalizer[P Object](o P) {
	if !slices.Contains(o.GetFinalizers(), finalizer) && o.GetDeletionTimestamp() == nil {
		o.SetFinalizers(append(o.GetFinalizers(), finalizer))
	}
}

// isFinalized reports whether only others' finalizers keep an object.
func isFinalized(o Object) bool {
	return o.GetDeletionTimestamp() != nil && !slices.Contains(o.GetFinalizers(), finalizer)
}

func removeFinalizer[P Object](o P) {
	o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), func(name string) bool { return name == finalizer }))
}

// find reads an object, or returns nil if there is none.
func find[T any](ctx context.Context, c *cluster.Client, kind cluster.Kind[T], namespace, name string) (*T, error) {
	found, err := kind.Get(ctx, c, namespace, name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", kind.Key(namespace, name).Short(), err)
	}
	return found, nil
}

// accessTo reads the admin's credentials for a resource's server.
func accessTo(ctx context.Context, c *cluster.Client, r *v1alpha1.ManagedResource, dial provider.Dialer) (provider.Access, error) {
	reference := r.Spec.Credentials()
	secret, err := find(ctx, c, cluster.Secrets, reference.Namespace, reference.Name)
	switch {
	case apierrors.IsForbidden(err):
		return provider.Access{}, notReadyf(reasonNotEnabled, "the operator may not read Secret %s, since it is installed without claims; "+
			"the cluster's admin can run 'davit install --claims', set the chart's value claims to true, or apply deploy/claims", reference)
	case err != nil:
		return provider.Access{}, err
	case secret == nil:
		return provider.Access{}, fmt.Errorf("there is no Secret %s, which credentialsRef names; the cluster's admin must create it", reference)
	}
	return provider.Access{Admin: provider.ValuesOf(secret.Data), Dial: dial}, nil
}

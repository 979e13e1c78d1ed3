package managed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/client-go/util/retry"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/managed/provider"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// RebindOptions say what to hand to whom.
type RebindOptions struct {
	// What is pv/NAME or managedresource/NAME, and To is NAMESPACE/CLAIM.
	What, To string
	DryRun   bool
	Consent  report.Consent
}

// A handover is a volume or a resource, and the claim that is to have it.
type handover struct {
	// from is whom it names now, and to has a UID if that claim exists.
	from, to v1alpha1.ClaimReference
	claim    object.Key
	released bool
	// destroyed is set if it is being deleted, or is about to be.
	destroyed bool
	// obstacle is why the claim cannot take it.
	obstacle string
	// credentials says what becomes of the former claimant's, if there are any.
	credentials string
	write       func(cluster.WriteOptions) error
}

type handoverKind struct {
	object.Resource
	names []string
	read  func(ctx context.Context, c *cluster.Client, name string, to v1alpha1.ClaimReference) (*handover, error)
}

var handoverKinds = []handoverKind{
	{cluster.Volumes.Resource, []string{"pv", "persistentvolume", "persistentvolumes"}, volumeHandover},
	{cluster.ManagedResources.Resource, []string{"mr", "managedresource", "managedresources"}, resourceHandover},
}

// parseWhat reads KIND/NAME as kubectl does. The kind is nil if it is none that can be handed over.
func parseWhat(what string) (*handoverKind, string) {
	kind, name, _ := strings.Cut(what, "/")
	kind = strings.TrimSuffix(strings.ToLower(kind), "."+v1alpha1.GroupVersion.Group)
	i := slices.IndexFunc(handoverKinds, func(k handoverKind) bool { return slices.Contains(k.names, kind) })
	if i < 0 || name == "" {
		return nil, name
	}
	return &handoverKinds[i], name
}

// Rebind hands a Released volume or managed resource to one claim, which need not exist yet.
func Rebind(ctx context.Context, c *cluster.Client, options RebindOptions) (*report.Report, error) {
	kind, name := parseWhat(options.What)
	result := report.New("rebind", name)
	result.DryRun = options.DryRun
	if kind == nil {
		return result, report.Refusef("%q is neither pv/NAME nor managedresource/NAME", options.What)
	}
	var to v1alpha1.ClaimReference
	to.Namespace, to.Name, _ = strings.Cut(options.To, "/")
	if len(content.IsDNS1123Label(to.Namespace))+len(content.IsDNS1123Subdomain(to.Name)) > 0 {
		return result, report.Refusef("--to is %q; give the claim as NAMESPACE/CLAIM", options.To)
	}
	options.Consent = askingOnce(options.Consent)
	// A controller that has just released it may still be writing to it.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return kind.hand(ctx, c, to, options, result) })
	if apierrors.IsConflict(err) {
		err = report.Refusef("%s keeps changing; run the command again", kind.Key("", name).Short())
	}
	return result, err
}

// askingOnce remembers the last concern that was consented to.
func askingOnce(consent report.Consent) report.Consent {
	granted := ""
	return func(concern string) (err error) {
		if concern != granted {
			if err = consent(concern); err == nil {
				granted = concern
			}
		}
		return err
	}
}

func (kind *handoverKind) hand(ctx context.Context, c *cluster.Client, to v1alpha1.ClaimReference, options RebindOptions, result *report.Report) error {
	key := kind.Key("", result.Name)
	h, err := kind.read(ctx, c, key.Name, to)
	if apierrors.IsNotFound(err) {
		return report.Refusef("there is no %s; list them with 'kubectl get %s'", key.Short(), kind.names[0])
	} else if err != nil {
		return report.Refuse(err)
	}
	if h.from == h.to || h.from == to {
		result.Add(report.Item{Key: key, Action: report.Unchanged, Reason: "belongs to " + h.claim.Short() + " already"})
		return nil
	}
	if err := h.check(key); err != nil {
		return err
	}
	return h.carryOut(key, options, result)
}

func (h *handover) check(key object.Key) error {
	switch {
	case h.from.Name == "":
		return report.Refusef("%s is not Released, and any claim can have it; name it in the claim's spec", key.Short())
	case h.from.UID != "" && !h.released:
		return report.Refusef("%s is not Released: it belongs to claim %s/%s. See that its reclaim policy is Retain, then delete that claim",
			key.Short(), h.from.Namespace, h.from.Name)
	case h.destroyed:
		return report.Refusef("%s is being deleted, or its reclaim policy is Delete; only what is retained can be handed on", key.Short())
	case h.obstacle != "":
		return report.Refusef("%s %s; name a claim that is unbound or does not exist yet", h.claim.Short(), h.obstacle)
	}
	return nil
}

func (h *handover) carryOut(key object.Key, options RebindOptions, result *report.Report) error {
	concern := fmt.Sprintf("the old data of claim %s/%s goes with %s to %s", h.from.Namespace, h.from.Name, key.Short(), h.claim.Short())
	if !options.DryRun {
		if err := options.Consent(concern); err != nil {
			return err
		}
	}
	if err := h.write(cluster.WriteOptions{FieldManager: object.BinderManager, DryRun: options.DryRun}); err != nil {
		return fmt.Errorf("hand over %s: %w", key.Short(), err)
	}
	reason := "is handed to " + h.claim.Short()
	if h.to.UID == "" {
		reason = "is reserved for " + h.claim.Short() + ", which does not exist yet"
	}
	result.Add(report.Item{Key: key, Action: report.Update, Reason: fmt.Sprintf("%s, with the old data of claim %s/%s", reason, h.from.Namespace, h.from.Name)})
	if h.credentials != "" {
		result.Record(report.ResourceHandedOn.On(key, "%s", h.credentials))
	}
	return nil
}

func resourceHandover(ctx context.Context, c *cluster.Client, name string, to v1alpha1.ClaimReference) (*handover, error) {
	r, err := cluster.ManagedResources.Get(ctx, c, "", name)
	if err != nil {
		return nil, err
	}
	claim, err := find(ctx, c, cluster.ManagedClaims, to.Namespace, to.Name)
	if err != nil {
		return nil, err
	}
	h := &handover{
		to: to, claim: cluster.ManagedClaims.Key(to.Namespace, to.Name), destroyed: r.DeletionTimestamp != nil || !r.Retains(),
		credentials: "the former claimant's credentials stop working before the new claim gets any",
	}
	if r.Spec.ClaimRef != nil {
		h.from = *r.Spec.ClaimRef
		// The status may lag behind an earlier rebind, or the operator be stopped.
		former, err := find(ctx, c, cluster.ManagedClaims, h.from.Namespace, h.from.Name)
		if err != nil {
			return nil, err
		}
		h.released = former == nil || former.UID != h.from.UID
	}
	if lifetime := provider.Lifetime(r.Spec.Provider); lifetime > 0 {
		h.credentials = fmt.Sprintf("the former claimant's credentials are not renewed, and expire within %s of its deletion", report.Count(int(lifetime.Minutes()), "minute"))
	}
	if claim != nil {
		h.to.UID = claim.UID
		if h.obstacle, err = claimObstacle(ctx, c, claim); err != nil {
			return nil, err
		}
	}
	h.write = func(options cluster.WriteOptions) error {
		return amend(ctx, c, cluster.ManagedResources, r, options, func(r *v1alpha1.ManagedResource) { r.Spec.ClaimRef = &h.to })
	}
	return h, nil
}

func claimObstacle(ctx context.Context, c *cluster.Client, claim *v1alpha1.ManagedResourceClaim) (string, error) {
	if claim.DeletionTimestamp != nil {
		return "is being deleted", nil
	}
	all, err := cluster.ManagedResources.List(ctx, c, cluster.ListOptions{})
	if r := boundTo(claim, all); r != nil && err == nil {
		return "is bound to ManagedResource " + r.Name, nil
	}
	return "", err
}

func volumeHandover(ctx context.Context, c *cluster.Client, name string, to v1alpha1.ClaimReference) (*handover, error) {
	volume, err := cluster.Volumes.Get(ctx, c, "", name)
	if err != nil {
		return nil, err
	}
	claim, err := find(ctx, c, cluster.Claims, to.Namespace, to.Name)
	if err != nil {
		return nil, err
	}
	h := &handover{
		to: to, claim: object.ClaimKey(to.Namespace, to.Name),
		destroyed: volume.DeletionTimestamp != nil || volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain,
	}
	if reference := volume.Spec.ClaimRef; reference != nil {
		h.from = v1alpha1.ClaimReference{Namespace: reference.Namespace, Name: reference.Name, UID: reference.UID}
		former, err := find(ctx, c, cluster.Claims, reference.Namespace, reference.Name)
		if err != nil {
			return nil, err
		}
		h.released = former == nil || former.UID != reference.UID
	}
	if claim != nil {
		h.to.UID, h.obstacle = claim.UID, volumeObstacle(volume, claim)
	}
	h.write = func(options cluster.WriteOptions) error {
		return amend(ctx, c, cluster.Volumes, volume, options, func(volume *corev1.PersistentVolume) {
			volume.Spec.ClaimRef = &corev1.ObjectReference{APIVersion: "v1", Kind: h.claim.Kind, Namespace: to.Namespace, Name: to.Name, UID: h.to.UID}
		})
	}
	return h, nil
}

// volumeObstacle says why Kubernetes would never bind a claim to a volume that is reserved for it.
func volumeObstacle(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) string {
	lacksMode := func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	}
	switch wanted, size := claim.Spec.Resources.Requests.Storage(), volume.Spec.Capacity.Storage(); {
	case claim.DeletionTimestamp != nil:
		return "is being deleted"
	case claim.Spec.VolumeName != "" && claim.Spec.VolumeName != volume.Name:
		return "has volume " + claim.Spec.VolumeName
	case wanted.Cmp(*size) > 0:
		return fmt.Sprintf("asks for %s, and the volume has %s", wanted, size)
	case slices.ContainsFunc(claim.Spec.AccessModes, lacksMode):
		return fmt.Sprintf("asks for %v, and the volume offers %v", claim.Spec.AccessModes, volume.Spec.AccessModes)
	case *claim.Spec.VolumeMode != *volume.Spec.VolumeMode: // The server sets both.
		return fmt.Sprintf("has the volumeMode %s, and the volume %s", *claim.Spec.VolumeMode, *volume.Spec.VolumeMode)
	}
	return ""
}

package standin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	provisionedBy = "pv.kubernetes.io/provisioned-by"
	selectedNode  = "volume.kubernetes.io/selected-node"
)

func (c *controller) provisionClaims(ctx context.Context) error {
	claims, err := list[corev1.PersistentVolumeClaim](ctx, c.api, claimsPath)
	if err != nil {
		return err
	}
	classes, err := list[storagev1.StorageClass](ctx, c.api, classesPath)
	if err != nil {
		return err
	}
	var failures error
	for _, claim := range claims {
		i := slices.IndexFunc(classes, func(class storagev1.StorageClass) bool { return awaits(&claim, &class) })
		if i < 0 {
			continue
		}
		if err := c.provision(ctx, &claim, &classes[i]); err != nil {
			failures = errors.Join(failures, fmt.Errorf("claim %s/%s: %w", claim.Namespace, claim.Name, err))
		}
	}
	return failures
}

// awaits reports whether Kubernetes has handed the claim to us, as of that class.
func awaits(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) bool {
	name := claim.Annotations[corev1.BetaStorageClassAnnotation]
	if name == "" && claim.Spec.StorageClassName != nil {
		name = *claim.Spec.StorageClassName
	}
	placed := *class.VolumeBindingMode == storagev1.VolumeBindingImmediate || claim.Annotations[selectedNode] != ""
	return name == class.Name && class.Provisioner == Provisioner && placed &&
		claim.Annotations["volume.kubernetes.io/storage-provisioner"] == class.Provisioner &&
		claim.Spec.VolumeName == "" && claim.Spec.Selector == nil && claim.DeletionTimestamp == nil
}

// provision may run twice for a claim, until Kubernetes has bound it.
func (c *controller) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) error {
	spec := disk{
		name:    "pvc-" + string(claim.UID),
		backing: cmp.Or(backing(class.Parameters["backing"]), directory),
		size:    claim.Spec.Resources.Requests.Storage().Value(),
	}
	if *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock {
		spec.backing = block
	}
	if source := claim.Spec.DataSource; source != nil {
		return fmt.Errorf("class %s cannot fill a volume from a %s", class.Name, source.Kind)
	}
	path, err := c.Disks.create(spec)
	if err != nil {
		return err
	}
	volume := corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: spec.name, Annotations: map[string]string{provisionedBy: class.Provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      claim.Spec.Resources.Requests,
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
			},
		},
	}
	if spec.backing == hostPath {
		volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectory)}
	} else {
		volume.Spec.Local = &corev1.LocalVolumeSource{Path: path}
		volume.Spec.NodeAffinity = onNode(cmp.Or(claim.Annotations[selectedNode], c.DefaultNode))
	}
	return c.api.Create(ctx, volumesPath, volume)
}

func onNode(name string) *corev1.VolumeNodeAffinity {
	match := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{match}}},
	}}
}

func (c *controller) deleteReleased(ctx context.Context) error {
	volumes, err := list[corev1.PersistentVolume](ctx, c.api, volumesPath)
	for _, v := range volumes {
		if v.Annotations[provisionedBy] != Provisioner || v.Status.Phase != corev1.VolumeReleased || v.DeletionTimestamp != nil ||
			v.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
			continue
		}
		// The object goes first: if its policy has just changed, the data stays.
		failure := c.deleteExactly(ctx, volumesPath, v.ObjectMeta)
		if failure == nil {
			failure = c.Disks.remove(v.Name)
		}
		err = errors.Join(err, failure)
	}
	return err
}

package dispatch

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"davit.dev/davit/internal/kube/cluster"
)

var csiDrivers = cluster.ClusterScoped[storagev1.CSIDriver](storagev1.GroupName, "v1", "CSIDriver", "csidrivers")

// KubeletChowns reports whether the kubelet gives a claim's files to a pod's
// fsGroup, and why. The claim need not exist yet. What cannot be told counts as no.
func (s *Site) KubeletChowns(ctx context.Context, claim *corev1.PersistentVolumeClaim) (chowns bool, why string) {
	client := s.movers.client
	if IsBlock(claim) {
		return false, "it is a raw block volume"
	}
	if claim.Spec.VolumeName != "" {
		pv, err := cluster.Volumes.Get(ctx, client, "", claim.Spec.VolumeName)
		switch {
		case err != nil:
			return false, "its volume cannot be read"
		case pv.Spec.CSI != nil:
			return s.driverChowns(ctx, pv.Spec.CSI.Driver, pv.Spec.CSI.FSType, claim)
		case pv.Spec.HostPath != nil:
			return false, "it is a hostPath volume"
		case pv.Spec.NFS != nil, pv.Spec.CephFS != nil, pv.Spec.AzureFile != nil, pv.Spec.Glusterfs != nil:
			return false, "it is a shared file system"
		case pv.Spec.Local != nil:
			return true, "it is a local volume"
		}
		return true, "it is a disk"
	}
	if name := storagehelpers.GetPersistentVolumeClaimClass(claim); name != "" {
		if class, err := cluster.StorageClasses.Get(ctx, client, "", name); err == nil {
			if _, err := csiDrivers.Get(ctx, client, "", class.Provisioner); err == nil {
				return s.driverChowns(ctx, class.Provisioner, class.Parameters["csi.storage.k8s.io/fstype"], claim)
			}
		}
	}
	return false, "the type of its volume is not known until it is bound"
}

func (s *Site) driverChowns(ctx context.Context, name, fsType string, claim *corev1.PersistentVolumeClaim) (bool, string) {
	policy := storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy
	if driver, err := csiDrivers.Get(ctx, s.movers.client, "", name); err == nil && driver.Spec.FSGroupPolicy != nil {
		policy = *driver.Spec.FSGroupPolicy
	}
	why := "driver " + name + " has fsGroupPolicy " + string(policy)
	modes := claim.Spec.AccessModes
	switch {
	case policy != storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy:
		return policy == storagev1.FileFSGroupPolicy, why
	case fsType == "":
		return false, why + ", and the volume has no fsType"
	case !slices.Contains(modes, corev1.ReadWriteOnce) && !slices.Contains(modes, corev1.ReadWriteOncePod):
		return false, why + ", and the claim is not ReadWriteOnce"
	}
	return true, why
}

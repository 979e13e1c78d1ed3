package claims

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/restore/draft"
)

// notTheDisk are the fields of a PersistentVolume's spec that do not say where its data is.
var notTheDisk = []string{
	"accessModes", "capacity", "claimRef", "mountOptions", "persistentVolumeReclaimPolicy",
	"storageClassName", "volumeAttributesClassName", "volumeMode",
}

// diskOf returns a text that is the same for two volumes exactly if they hold the same data.
func diskOf(volume *object.Object) string {
	if csi := volume.Get("spec.csi"); csi.Exists() {
		return csi.Get("driver").Str + " " + csi.Get("volumeHandle").Str
	}
	disk := map[string]any{}
	volume.Get("spec").ForEach(func(name, value gjson.Result) bool {
		if !slices.Contains(notTheDisk, name.Str) {
			disk[name.Str] = value.Value()
		}
		return true
	})
	return fmt.Sprint(disk) // Maps print in the order of their keys.
}

func claimOf(volume *object.Object) (object.Key, bool) {
	reference := volume.Get("spec.claimRef")
	return object.ClaimKey(reference.Get("namespace").Str, reference.Get("name").Str), reference.Exists()
}

func phaseOf(volume *object.Object) corev1.PersistentVolumePhase {
	return corev1.PersistentVolumePhase(volume.Get("status.phase").Str)
}

// Retains reports whether a PersistentVolume outlasts its claim.
func Retains(volume *object.Object) bool {
	return volume.Get("spec.persistentVolumeReclaimPolicy").Str == string(corev1.PersistentVolumeReclaimRetain)
}

// holderOf returns the claim that a volume of the source belongs to, or nil.
func (l List) holderOf(old *object.Object) *Claim {
	holder, held := claimOf(old)
	for _, c := range l {
		if volumeName(c.Source) == old.Key.Name && (!held || holder == c.Source.Key) {
			return c
		}
	}
	return nil
}

// bindVolume decides what becomes of a PersistentVolume, and returns the name of the volume that its
// claim, if it has one, is to bind to. No two volumes of the target ever point at one disk.
func (s *Storage) bindVolume(it *draft.Item, c *Claim, sameCluster bool) (name string, findings report.Findings, err error) {
	disk := diskOf(it.Object)
	twin := slices.IndexFunc(s.Volumes, func(v *object.Object) bool { return diskOf(v) == disk })
	switch {
	case c != nil && c.Data != nil:
		it.Skip = "its claim's data goes into a volume of the target's"
	case c != nil && c.Live != nil && (twin >= 0 || volumeName(c.Live) != it.Key.Name):
		it.Skip = "its claim exists, and keeps the volume that it has"
	case twin >= 0:
		name, err = reuseVolume(it, c, s.Volumes[twin])
	case sameCluster && !Retains(it.Source) && it.Source.Annotation("pv.kubernetes.io/provisioned-by") != "":
		it.Skip = "its disk was deleted with it"
	default:
		findings, err = s.reserveVolume(it, c, sameCluster)
		name = it.Key.Name
	}
	return name, findings, err
}

// reuseVolume gives a claim the target's own volume for its disk, if nobody else has that.
func reuseVolume(it *draft.Item, c *Claim, twin *object.Object) (string, error) {
	it.Skip = "volume " + twin.Key.Name + " of the target points at its disk"
	holder, held := claimOf(twin)
	switch {
	case c == nil || twin.Terminating || held && holder != c.Key:
		return "", nil
	case !twin.Get("spec.claimRef.uid").Exists():
		return twin.Key.Name, nil
	case !Retains(twin):
		return "", nil // Its claim is gone, so its disk is about to go too.
	}
	it.Skip, it.Note = "", "is handed back to its claim"
	it.Merge = func(live *object.Object) (*object.Object, error) {
		return live.Edit(func(u *unstructured.Unstructured) error {
			delete(object.Map(u.Object, "spec", "claimRef"), "uid")
			delete(object.Map(u.Object, "spec", "claimRef"), "resourceVersion")
			return nil
		})
	}
	it.Key.Name = twin.Key.Name
	return twin.Key.Name, it.Edit(func(u *unstructured.Unstructured) { u.SetName(twin.Key.Name) })
}

// reserveVolume restores a volume so that only its claim can bind to it, and no deletion reaches its disk.
func (s *Storage) reserveVolume(it *draft.Item, c *Claim, sameCluster bool) (findings report.Findings, _ error) {
	if slices.ContainsFunc(s.Volumes, func(v *object.Object) bool { return v.Key == it.Key }) {
		digest := sha256.Sum256([]byte(diskOf(it.Object)))
		it.Note = "another disk's volume is named " + it.Key.Name
		it.Key.Name = fmt.Sprintf("%s-%x", it.Key.Name, digest[:4])
	}
	if _, held := claimOf(it.Source); held || c != nil || !Retains(it.Source) {
		shared := report.OldDiskShared.On(it.Key, "%s is restored without its data, pointing at its old disk, and is set to Retain",
			it.Key.Short()).
			Remedyf("make sure that the other cluster has stopped writing to that disk")
		if sameCluster || !held && c == nil {
			shared = shared.AsNote()
		}
		findings = append(findings, shared)
	}
	return findings, it.Edit(func(u *unstructured.Unstructured) {
		u.SetName(it.Key.Name)
		spec := object.Map(u.Object, "spec")
		spec["persistentVolumeReclaimPolicy"] = string(corev1.PersistentVolumeReclaimRetain)
		if c != nil {
			spec["claimRef"] = map[string]any{"apiVersion": "v1", "kind": c.Key.Kind, "namespace": c.Key.Namespace, "name": c.Key.Name}
		}
	})
}

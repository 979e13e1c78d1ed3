package copier

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/rsync"
)

func roundedUp(bytes int64) resource.Quantity {
	unit := int64(1 << 20)
	if bytes > 4<<30 {
		unit = 1 << 30
	}
	return *resource.NewQuantity((bytes+unit-1)/unit*unit, resource.BinarySI)
}

// enlarge makes a new claim ask for more than the source's if that is nearly full,
// since the same request gives a little less room on one kind of storage than on another.
func (f *fate) enlarge(held rsync.Usage) report.Findings {
	enough := held.Allocated * 6 / 5
	// On a shared file system, the free room says nothing of this volume.
	if nominal := f.original.Status.Capacity.Storage().Value(); held.Capacity <= nominal*11/10 && held.Free < held.Capacity/10 {
		enough = max(enough, nominal*6/5)
	}
	requests := f.desired.Spec.Resources.Requests
	asked := requests.Storage()
	if !f.choice.Size.IsZero() || enough <= asked.Value() {
		return nil
	}
	requests[corev1.ResourceStorage] = roundedUp(enough)
	return report.Findings{
		report.ClaimEnlarged.On(f.source, "%s is nearly full, so its copy asks for %s instead of %s", f.source.Short(),
			requests.Storage(), asked).
			Remedyf("change the app's manifests to match"),
	}
}

// shortage returns how far the target is from holding the source, or nil if it has room or cannot tell.
func shortage(source, target rsync.Usage) *rsync.NoSpaceError {
	if need := source.Allocated - target.Allocated; target.Capacity > 0 && need > target.Free {
		return &rsync.NoSpaceError{Need: need, Free: target.Free, Capacity: target.Capacity}
	}
	return nil
}

func (f *fate) refuseShortage(e *rsync.NoSpaceError, destination string) error {
	enough := roundedUp((e.Capacity + e.Need - e.Free) * 5 / 4)
	return report.Refusef("%s in %s has %s free, and the copy needs %s more: enlarge the claim, or delete it and give %s %s/%s=%s",
		f.target.Short(), destination, report.Size(e.Free), report.Size(e.Need), report.Setting("claimSizes"),
		f.source.Namespace, f.source.Name, &enough)
}

package doctor

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/snapshot"
)

func classKey(name string) object.Key { return cluster.StorageClasses.Key("", name) }

// classChecks returns one check for each of the named classes, or else for each that there is.
func (b bench) classChecks(found survey, named []string, moverRuns bool) (checks []check) {
	settled := func(name string, result Outcome) check {
		return check{name: name, try: func(context.Context, stepFunc) Outcome { return result }}
	}
	names := slices.Compact(slices.Sorted(slices.Values(named)))
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(found.classes))
	}
	if len(names) == 0 {
		return []check{settled("classes", found.withoutClasses())}
	}
	for _, name := range names {
		reason, remedy := found.obstacle(name)
		if reason == "" && !moverRuns {
			reason, remedy = "it needs a mover", "mend that and run doctor again"
		}
		if reason != "" {
			checks = append(checks, settled("class "+name, outcome(Skipped, "%s", reason).
				with(report.ClassNotTried.On(classKey(name), "storage class %s was not tried: %s", name, reason).Remedyf("%s", remedy))))
			continue
		}
		checks = append(checks, check{name: "class " + name, try: func(ctx context.Context, step stepFunc) Outcome {
			result := b.tryClass(ctx, name, step)
			if found.classes == nil && !b.dryRun {
				result = result.with(report.ScratchLeftBehind.On(classKey(name), "you may not read storage class %s, which may have retained the scratch volume", name).
					Remedyf("have an admin look for a Released volume of a claim %s/davit-doctor-*", b.namespace))
			}
			return result
		}})
	}
	return checks
}

func (s survey) withoutClasses() Outcome {
	if s.classes != nil {
		return outcome(Skipped, "the cluster has no storage class").with(
			report.ClassNotTried.Newf("the cluster has no storage class").Remedyf("add one if a restore is to make volumes here"))
	}
	return outcome(Skipped, "you may not list them, so none is tried, and your backups take no snapshots").with(
		report.ClassNotTried.Newf("you may not list the storage classes, so it cannot be told which would keep a scratch volume").
			Remedyf("have an admin apply what `davit doctor rbac backup` prints for your namespace, or name one with %s", report.Setting("storageClasses")))
}

// obstacle says why a scratch claim of a class would be of no use, or could do harm.
func (s survey) obstacle(name string) (reason, remedy string) {
	class := s.classes[name]
	if class == nil { // The user has named one that they may not read.
		return "", ""
	}
	// A claim takes an existing volume before a new one is made.
	free := slices.IndexFunc(s.volumes, func(v *corev1.PersistentVolume) bool {
		unclaimed := v.Spec.ClaimRef == nil && v.DeletionTimestamp == nil
		return unclaimed && storagehelpers.GetPersistentVolumeClass(v) == name
	})
	switch {
	case class.Provisioner == storagehelpers.NotSupportedProvisioner:
		return "it provisions no volumes", "try a backup of an app that uses it"
	case free >= 0:
		return "a scratch claim could take the existing volume " + s.volumes[free].Name, "run doctor again once that volume is claimed"
	case retains(class) && !s.releasesVolumes:
		return "it would retain the scratch volume, which you may not delete", "have an admin run doctor"
	}
	return "", ""
}

func retains(class *storagev1.StorageClass) bool {
	return ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete) != corev1.PersistentVolumeReclaimDelete
}

// judgeRoute is the outcome for a class whose volume was read back the way of its route.
func judgeRoute(class string, route snapshot.Route) Outcome {
	if route.Class != "" {
		return outcome(Passed, "written, and read back from a snapshot of class %s", route.Class)
	}
	return outcome(Limited, "written and read back; no snapshots, since %s", route.Lacking).with(withoutSnapshots(class, route))
}

// judgeGroup is the outcome for a class whose single snapshot was read back. A backup can do without its groups.
func judgeGroup(class string, route snapshot.Route, failure error) Outcome {
	result := judgeRoute(class, route)
	if failure == nil {
		result.Detail += " and a group snapshot of class " + route.Group.Class
		return result
	}
	return outcome(Limited, "%s, but not from a group snapshot", result.Detail).with(
		report.SnapshotNotTaken.On(classKey(class), "a group snapshot of storage class %s was not read back: %v", class, failure).
			Remedyf("check VolumeGroupSnapshotClass %s, and that the snapshot controller and the driver have group snapshots turned on", route.Group.Class))
}

// withoutSnapshots warns, as a backup would, where the class could have them.
func withoutSnapshots(class string, route snapshot.Route) report.Finding {
	const text = "volumes of storage class %s are copied while the app runs, since %s"
	if route.Remedy != "" && !route.Unsure {
		return report.SnapshotNotTaken.On(classKey(class), text, class, route.Lacking).Remedyf("%s", route.Remedy)
	}
	return report.ClassWithoutSnapshots.On(classKey(class), text, class, route.Lacking).
		Remedyf("give a busy database there a pre hook that pauses it or writes a dump, or its backup has the gap volume-torn")
}

package doctor

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/snapshot"
	"davit.dev/davit/internal/volumes/take"
	"davit.dev/davit/internal/volumes/volume"
)

// tryClass restores a sample into a scratch claim, backs that claim up, and compares the two.
func (b bench) tryClass(ctx context.Context, class string, step stepFunc) Outcome {
	claim := b.scratchClaim(class)
	route := snapshot.Routes(ctx, b.movers.Client(), b.movers.Client())(claim)
	switch {
	case b.dryRun && route.Class != "":
		return outcome(Planned, "write to a claim of %s, and read it back from a snapshot of class %s", &b.claimSize, route.Class)
	case b.dryRun:
		return outcome(Planned, "write to a claim of %s and read it back; no snapshots, since %s", &b.claimSize, route.Lacking).
			with(withoutSnapshots(class, route))
	}
	unusable := func(detail string, err error) Outcome {
		return outcome(Failed, "%s", detail).with(report.ClassUnusable.On(classKey(class), "storage class %s: %s: %v", class, detail, why(ctx, err)).
			Remedyf("check its provisioner, try another %s, or name only the classes that you use with %s",
				report.Setting("claimSize"), report.Setting("storageClasses")))
	}
	step("waiting for a new volume to write to")
	scratch, err := b.movers.Runner().Create(ctx, cluster.Claims.Resource, &claim.ObjectMeta, claim)
	if err != nil {
		return unusable("no claim can be made", err)
	}
	defer scratch.Remove()
	written, err := b.write(ctx, claim.Name)
	if err != nil {
		return unusable("no volume could be written", err)
	}
	if route.Class == "" {
		step("waiting to read the volume back")
		if err := b.readBack(ctx, scratch.Key, written, take.Options{DefaultToLive: true}); err != nil {
			return unusable("a volume was written, and not read back", err)
		}
		return judgeRoute(class, route)
	}
	step("waiting for a snapshot and its clone")
	if err := b.readBack(ctx, scratch.Key, written, take.Options{Snapshots: new(true)}); err != nil {
		return outcome(Failed, "written, and not read back from a snapshot of class %s", route.Class).with(
			report.ClassSnapshotFailed.On(classKey(class), "a snapshot of storage class %s was not read back: %v", class, why(ctx, err)).
				Remedyf("check VolumeSnapshotClass %s, the snapshot controller and the driver, or copy live with %s",
					route.Class, report.Setting("defaultVolumesToFsBackup")))
	}
	return judgeRoute(class, route)
}

func (b bench) scratchClaim(class string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: cluster.Claims.Kind},
		ObjectMeta: b.movers.Runner().Meta(b.namespace, "doctor"),
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: b.claimSize}},
		},
	}
}

// write fills a claim as a restore does, which leaves a volume alone that is not empty.
func (b bench) write(ctx context.Context, claim string) (sample, error) {
	_, id, _, err := b.survey(ctx)
	if err != nil {
		return nil, err
	}
	from, err := newScratchRepository(ctx)
	if err != nil {
		return nil, err
	}
	content := newSample()
	root, err := content.store(ctx, from, id)
	if err != nil {
		return nil, err
	}
	target := volume.Target{Name: claim, Root: root, Record: capture.Record{Identity: id}}
	return content, b.movers.Fill(ctx, from, volume.Group{Namespace: b.namespace, Claims: []volume.Target{target}})[0].Err
}

// readBack takes a claim as a backup does. The repository is a new one, so every byte has to travel.
func (b bench) readBack(ctx context.Context, claim object.Key, written sample, options take.Options) error {
	plan, err := take.NewPlan(ctx, b.movers, []object.Key{claim}, options)
	if err != nil {
		return err
	}
	to, err := newScratchRepository(ctx)
	if err != nil {
		return err
	}
	writer, err := to.NewWriter(ctx)
	if err != nil {
		return err
	}
	defer writer.Close()
	results, _ := plan.Run(ctx, b.movers, take.Destination{Repo: to, Writer: writer}) // The findings are of hooks and leases.
	taken := results[0]
	if err := cmp.Or(taken.Err, writer.Flush(ctx)); err != nil {
		return err
	}
	if taken.Root.Subtree.IsZero() {
		return fmt.Errorf("a backup would leave it out: %s", taken.Reason)
	}
	return written.compare(ctx, to, taken.Root)
}

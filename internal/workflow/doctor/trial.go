package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/snapshot"
	"davit.dev/davit/internal/volumes/take"
)

// tryClass restores a sample into a scratch claim, backs that claim up, and compares the two.
func (b bench) tryClass(ctx context.Context, class string, step stepFunc) Outcome {
	claim := b.scratchClaim(class)
	claim.Labels[take.VolumeGroupLabel] = claim.Name
	route := snapshot.Routes(ctx, b.movers.Client(), b.movers.Client())(claim)
	switch {
	case b.dryRun && route.Group.Class != "":
		return outcome(Planned, "write to two claims of %s, and read them back from a snapshot of class %s and a group snapshot of class %s",
			&b.claimSize, route.Class, route.Group.Class)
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
		if err := b.readBack(ctx, take.Options{DefaultToLive: true}, samples{scratch.Key: written}); err != nil {
			return unusable("a volume was written, and not read back", err)
		}
		return judgeRoute(class, route)
	}
	step("waiting for a snapshot and its clone")
	if err := b.readBack(ctx, take.Options{Snapshots: new(true)}, samples{scratch.Key: written}); err != nil {
		return outcome(Failed, "written, and not read back from a snapshot of class %s", route.Class).with(
			report.ClassSnapshotFailed.On(classKey(class), "a snapshot of storage class %s was not read back: %v", class, why(ctx, err)).
				Remedyf("check VolumeSnapshotClass %s, the snapshot controller and the driver, or copy live with %s",
					route.Class, report.Setting("defaultVolumesToFsBackup")))
	}
	if route.Group.Class != "" {
		step("waiting for a group snapshot and its clones")
		return judgeGroup(class, route, why(ctx, b.tryGroup(ctx, class, scratch.Key, written)))
	}
	return judgeRoute(class, route)
}

// tryGroup gives a scratch claim a sibling, and backs both up.
func (b bench) tryGroup(ctx context.Context, class string, first object.Key, inFirst sample) error {
	claim := b.scratchClaim(class)
	claim.Labels[take.VolumeGroupLabel] = first.Name
	second, err := b.movers.Runner().Create(ctx, cluster.Claims.Resource, &claim.ObjectMeta, claim)
	if err != nil {
		return err
	}
	defer second.Remove()
	inSecond, err := b.write(ctx, claim.Name, dispatch.Target{Name: first.Name})
	if err != nil {
		return err
	}
	return b.readBack(ctx, take.Options{Snapshots: new(true)}, samples{first: inFirst, second.Key: inSecond})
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

// write fills a claim as a restore does, which leaves a volume alone that is not empty. Its volume is made where those beside it are.
func (b bench) write(ctx context.Context, claim string, beside ...dispatch.Target) (sample, error) {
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
	target := dispatch.Target{Name: claim, Root: root, Record: capture.Record{Identity: id}}
	return content, b.movers.Fill(ctx, from, dispatch.Group{Namespace: b.namespace, Claims: append([]dispatch.Target{target}, beside...)})[0].Err
}

// samples are what was written, by claim.
type samples map[object.Key]sample

// readBack takes claims as a backup does. The repository is a new one, so every byte has to travel.
func (b bench) readBack(ctx context.Context, options take.Options, written samples) error {
	plan, err := take.NewPlan(ctx, b.movers, slices.Collect(maps.Keys(written)), options)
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
	for _, taken := range results {
		if err := checkTaken(taken); err != nil {
			return err
		}
	}
	if err := writer.Flush(ctx); err != nil {
		return err
	}
	for _, taken := range results {
		if err := written[taken.Key].compare(ctx, to, taken.Root); err != nil {
			return err
		}
	}
	return nil
}

// checkTaken also fails a claim that was cut by itself because its group snapshot failed.
func checkTaken(taken take.Result) error {
	switch fallbacks := taken.Findings.With(report.SnapshotNotTaken).Of(report.Warning); {
	case taken.Err != nil:
		return taken.Err
	case taken.Root.Subtree.IsZero():
		return fmt.Errorf("a backup would leave it out: %s", taken.Reason)
	case len(fallbacks) > 0:
		return errors.New(fallbacks[0].Message)
	}
	return nil
}

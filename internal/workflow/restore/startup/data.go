package startup

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/workflow/restore/mark"
)

func (p podFill) emptyDirs() []podVolume {
	return slices.DeleteFunc(slices.Clone(p.volumes), podVolume.isClaim)
}

func (e Env) targetsOf(ctx context.Context, data []podVolume) (targets []dispatch.Target, err error) {
	for _, v := range data {
		target := dispatch.Target{Name: v.name, Record: v.stored.Record}
		if target.Root, err = e.Backup.VolumeRoot(ctx, v.stored.Key); err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (e Env) notRestored(d *duty, v podVolume, why string) {
	f := report.PodVolumeNotRestored.On(d.Key, "the data of %s is not restored: %s", v.key.Short(), why)
	source := fmt.Sprintf("'davit backup export %s --volume %s/%s'", e.Backup.Info.Name, v.stored.Key.Namespace, v.stored.Key.Name)
	if d.live != nil {
		f = f.Remedyf("delete %s and restore again, or get the files with %s", d.Key.Short(), source)
	} else {
		f = f.Remedyf("get the files with %s", source)
	}
	if e.LeaveChosen && d.live != nil && !d.restarted {
		f = f.AsNote()
	}
	e.Report.Record(f)
	e.Report.AddVolume(report.Volume{Key: v.key, Method: "none", Reason: why})
}

// finishPod goes by what it finds, and so also finishes the pod of a killed run.
func (e Env) finishPod(ctx context.Context, d *duty, p podFill) {
	pod, err := cluster.Pods.Get(ctx, e.Target.Client, p.Namespace, p.Name)
	// One that an earlier run has made and that runs may have other data by now.
	restored := err == nil && pod.Annotations[mark.Filled] == e.Backup.Info.Name && (p.created || pod.Status.Phase != corev1.PodRunning)
	if restored && pod.Status.Phase == corev1.PodPending && d.wasCurrent(p.model) {
		err = e.keepRevision(ctx, d.Key, pod)
	}
	for _, v := range p.volumes {
		switch {
		case err != nil:
			e.notRestored(d, v, err.Error())
		case !restored:
			e.comparePodVolume(ctx, d, v, pod)
		case v.isClaim():
			e.handOver(ctx, d, v, pod)
		}
	}
	if restored && err == nil && dispatch.IsHeld(pod) {
		e.fillEmptyDirs(ctx, d, p, pod)
	}
}

// keepRevision stops a StatefulSet from replacing a restored pod that ran its newest revision.
func (e Env) keepRevision(ctx context.Context, set object.Key, pod *corev1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return cluster.Poll(ctx, func() (bool, error) {
		revision, known := revisionFor(e.Target.Get(ctx, set), pod.Labels[revisionLabel])
		if revision == "" {
			return known, nil
		}
		return true, e.patchMetadata(ctx, pod, metav1.ObjectMeta{Labels: map[string]string{revisionLabel: revision}})
	})
}

// handOver makes a claim its pod's, without which the pod does not start.
func (e Env) handOver(ctx context.Context, d *duty, v podVolume, pod *corev1.Pod) {
	claim, err := cluster.Claims.Get(ctx, e.Target.Client, v.key.Namespace, v.key.Name)
	if err == nil && metav1.GetControllerOf(claim) == nil {
		owner := metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind(object.Pod.Kind))
		_, err = cluster.Claims.Merge(ctx, e.Target.Client, claim.Namespace, claim.Name, metadataPatch{metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{*owner}}})
	}
	if err != nil {
		e.notRestored(d, v, err.Error())
	}
}

func (e Env) fillEmptyDirs(ctx context.Context, d *duty, p podFill, pod *corev1.Pod) {
	targets, err := e.targetsOf(ctx, p.emptyDirs())
	if err != nil {
		e.notRestored(d, p.emptyDirs()[0], err.Error())
		return
	}
	for _, result := range e.Movers.FillEmptyDirs(ctx, e.Backup.Repository(), pod, targets) {
		e.Report.AllowAsFor(result.Key, d.Key, p.Key)
		e.Report.AddVolume(result.Volume())
		e.Report.Record(result.Findings...)
		if result.Err != nil {
			e.Report.Record(report.PodVolumeNotRestored.On(d.Key, "the data of %s is not restored, so its pod is held: %v",
				result.Key.Short(), result.Err).
				Remedyf("mend that and run the restore again; to change the mover's image, delete %s first", d.Key.Short()))
		}
	}
}

// comparePodVolume looks whether a pod that was there before has the backup's data.
func (e Env) comparePodVolume(ctx context.Context, d *duty, v podVolume, pod *corev1.Pod) {
	var found dispatch.Comparison
	targets, err := e.targetsOf(ctx, []podVolume{v})
	if err == nil && v.isClaim() {
		targets[0].Name = v.key.Name
		found, err = e.Movers.Compare(ctx, e.Backup.Repository(), v.key.Namespace, targets[0])
	} else if err == nil {
		found.Difference, err = e.Movers.CompareEmptyDir(ctx, e.Backup.Repository(), pod, targets[0])
	}
	switch {
	case err != nil:
		e.notRestored(d, v, fmt.Sprintf("its pod exists, and what that has cannot be compared with it (%v)", err))
	case found.Difference != "":
		e.notRestored(d, v, fmt.Sprintf("its pod exists, with other data (%s)", found.Difference))
	default:
		e.Report.AddVolume(report.Volume{Key: v.key, Method: "none", Reason: "its pod has the backup's data"})
	}
}

// metadataPatch sets the fields of an object's metadata that are not zero.
type metadataPatch struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
}

func (e Env) patchMetadata(ctx context.Context, pod *corev1.Pod, metadata metav1.ObjectMeta) error {
	metadata.UID = pod.UID
	_, err := cluster.Pods.Merge(ctx, e.Target.Client, pod.Namespace, pod.Name, metadataPatch{metadata})
	return err
}

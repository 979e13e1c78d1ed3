package sync

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/apply"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/sync/change"
)

// A rollout watches an app's objects become ready.
type rollout struct {
	client  *cluster.Client
	request *v1alpha1.SyncSpec
	report  *report.Report
	source  *source
}

// check waits for the manifests' objects, if wait is set. If not, and an earlier rollout failed, it takes one
// look at those that the change left as they were. It reports whether the rollout is still unfinished.
func (r rollout) check(ctx context.Context, c *change.Change, wait, failedBefore bool) (unfinished bool, err error) {
	if wait {
		keys := slices.DeleteFunc(r.source.set.Manifests.Keys(), func(key object.Key) bool { return c.Halted[key] })
		ready, err := r.await(ctx, keys, change.Timeout(r.request))
		return !ready, err
	}
	if !failedBefore {
		return false, nil
	}
	unready, err := r.stillUnready(ctx, c)
	for _, f := range unready {
		r.report.Record(report.RolloutUnfinished.On(f.Key, "%s is still not ready, so the app is not Synced", f.Key.Short()).
			Remedyf("%s", f.Remedy))
	}
	return err != nil || len(unready) > 0, err
}

// stillUnready takes one look at the objects that a change leaves as they are.
func (r rollout) stillUnready(ctx context.Context, c *change.Change) (report.Findings, error) {
	keys := slices.DeleteFunc(r.source.set.Manifests.Keys(), func(key object.Key) bool { return c.Halted[key] || c.Step(key).Writes() })
	return r.unready(ctx, keys, 0)
}

// holdPrune keeps a sync that does not wait from pruning what a failed rollout has spared.
func (r rollout) holdPrune(ctx context.Context, c *change.Change) error {
	if r.request.Wait || !slices.ContainsFunc(c.Steps, func(s *plan.Step) bool { return s.Action == report.Delete }) {
		return nil
	}
	unready, err := r.stillUnready(ctx, c)
	if i := slices.IndexFunc(unready, r.isGap); i >= 0 {
		why := unready[i].Key.Short() + " is still not ready"
		c.HoldPrune(why)
		c.Findings = append(c.Findings,
			report.NotPruned.Newf("nothing is pruned, since %s", why).
				Remedyf("mend that, or give %s %s", report.Setting("allow"), report.NotReady))
	}
	return err
}

func (r rollout) isGap(f report.Finding) bool { return !r.report.Allows(f.Code, f.Key) }

// await waits for objects, and records a finding for each that is not ready
// in time. It reports whether all are ready, or are allowed not to be.
func (r rollout) await(ctx context.Context, keys []object.Key, timeout time.Duration) (bool, error) {
	unready, err := r.unready(ctx, keys, timeout)
	for _, f := range unready {
		f.Message = r.source.mask(f.Message)
		r.report.Record(f)
	}
	return err == nil && !slices.ContainsFunc(unready, r.isGap), err
}

func (r rollout) unready(ctx context.Context, keys []object.Key, timeout time.Duration) (report.Findings, error) {
	keys = slices.DeleteFunc(slices.Clone(keys), func(key object.Key) bool { return awaitsFirstPod(ctx, r.client, key) })
	return apply.AwaitDone(ctx, r.client, r.source.set.Future, keys, timeout)
}

// awaitsFirstPod reports whether key is of a claim that gets its volume only once
// a pod uses it. If one does, the wait for that pod covers the claim.
func awaitsFirstPod(ctx context.Context, client *cluster.Client, key object.Key) bool {
	if !key.Is(object.PersistentVolumeClaim) {
		return false
	}
	claim, err := cluster.Claims.Get(ctx, client, key.Namespace, key.Name)
	if err != nil || claim.Status.Phase != corev1.ClaimPending || storagehelpers.GetPersistentVolumeClaimClass(claim) == "" {
		return false
	}
	class, err := cluster.StorageClasses.Get(ctx, client, "", storagehelpers.GetPersistentVolumeClaimClass(claim))
	return apierrors.IsForbidden(err) ||
		err == nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

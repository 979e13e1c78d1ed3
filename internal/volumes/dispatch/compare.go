package dispatch

import (
	"context"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/pods"
)

// Comparison is how a claim's volume stands to its data in a backup.
type Comparison struct {
	// Difference is the first way in which they differ, or "".
	Difference string
	// Empty says that the volume has nothing of what it should.
	Empty bool
	// Room is the true size of a volume that differs, or 0 if that is unknown.
	Room int64
}

// Compare only reads, and works while the claim is in use.
func (m *Movers) Compare(ctx context.Context, from *repo.Repository, namespace string, target Target) (found Comparison, err error) {
	release, err := m.Acquire(ctx, 1)
	if err != nil {
		return found, err
	}
	defer release()
	site, err := m.Survey(ctx, namespace)
	if err != nil {
		return found, err
	}
	job, err := site.planFill(target, nil)
	if err != nil {
		return found, err
	}
	if site.unbound(target.Name) {
		return Comparison{Difference: "the claim has no volume yet"}, nil
	}
	workload, _ := site.workloadIdentity([]string{target.Name})
	job.identity.SELinux, job.identity.SELinuxChange = workload.SELinux, workload.SELinuxChange
	mount := pods.Mount{Claim: target.Name, Path: job.volume.Path, Block: job.volume.Block, ReadOnly: true}
	request := PodRequest{Purpose: "compare", Identity: job.identity, Mounts: []pods.Mount{mount}}
	if request.Placement, err = site.Placement(target.Name); err != nil {
		return found, err
	}
	pod, err := m.Start(ctx, site.Pod(request))
	if err != nil {
		return found, err
	}
	defer pod.Remove()
	err = pod.Persist(ctx, func() (err error) {
		found.Difference, err = mover.Compare(ctx, pod, mover.RestoreJob{
			Volume: job.volume, Root: target.Root, Repo: from, FSGroups: fsGroups(workload, job.identity),
		})
		if err != nil || found.Difference == "" {
			return err
		}
		// A volume that can be neither probed nor measured is still known to differ.
		holds, probeErr := mover.Probe(ctx, pod, job.volume)
		found.Empty = probeErr == nil && holds == ""
		found.Room, _ = mover.Capacity(ctx, pod, job.volume)
		return nil
	})
	return found, pod.Explain(ctx, WithRemedy(err, job.identity))
}

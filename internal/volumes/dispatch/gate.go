package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/usage"
)

// The gate is a mover that is a restored pod's first init container. It holds the
// pod back until its emptyDir volumes are filled. That it is open is kept in a
// volume of the same name, so that it passes when a node restarts the pod.
const (
	gateName = "davit-restore"
	gateDir  = "/gate"
	gateFile = gateDir + "/open"
)

// Gate returns the init container that fills a pod's emptyDir volumes, and the
// volume that it needs. Each target has the name of one of the pod's volumes.
func (s *Site) Gate(pod *corev1.PodSpec, targets []Target) (corev1.Container, corev1.Volume, error) {
	record := targets[0].Record
	for _, other := range targets[1:] { // One mover fills them all.
		record.Owners.Users = slices.Concat(record.Owners.Users, other.Record.Owners.Users)
	}
	id := record.Identity
	id.User = s.restoringUser(record)
	id, _, err := s.AdmitIdentity(id) // What a lesser user cannot restore is reported by the fill.
	if own := pod.Containers[0].SecurityContext; own != nil && len(s.users()) == 0 {
		id.SELinux = own.SELinuxOptions
	}
	c := s.movers.runner.NewContainer(gateName, "await", gateFile)
	c.SecurityContext, c.VolumeMounts = guestSecurity(id), []corev1.VolumeMount{{Name: gateName, MountPath: gateDir}}
	for _, target := range targets {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: target.Name, MountPath: emptyDirAt(target.Name).Path})
	}
	s.SizeMover(&c, s.movers.settings.resources())
	return c, corev1.Volume{Name: gateName, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}, err
}

func gateOf(pod *corev1.Pod) *corev1.Container {
	if i := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == gateName }); i >= 0 {
		return &pod.Spec.InitContainers[i]
	}
	return nil
}

// IsHeld reports whether a pod has yet to get the data of its emptyDir volumes.
func IsHeld(pod *corev1.Pod) bool {
	ended := pods.StateOf(pod, gateName).Terminated
	return gateOf(pod) != nil && pod.Status.Phase == corev1.PodPending && (ended == nil || ended.ExitCode != 0)
}

// FillEmptyDirs writes a held pod's volumes, and lets the pod start if all are
// whole. The results are in the order of the targets.
func (m *Movers) FillEmptyDirs(ctx context.Context, from *repo.Repository, pod *corev1.Pod, targets []Target) []FillResult {
	results := make([]FillResult, len(targets))
	site, err := m.Survey(ctx, pod.Namespace)
	if err == nil {
		err = m.runner.AwaitRunning(ctx, pod, gateName)
	}
	if err == nil {
		if err = m.slots.Acquire(ctx, 1); err == nil {
			defer m.slots.Release(1)
		}
	}
	gate, security := m.runner.Guest(pod, gateName), gateOf(pod).SecurityContext
	id := capture.Identity{User: *cmp.Or(security.RunAsUser, new(int64)), Group: security.RunAsGroup}
	for i, target := range targets {
		results[i] = FillResult{Key: object.EmptyDirKey(usage.OfPod(pod).Key, target.Name), Err: err}
		if target.Overwrite = true; err == nil { // Nothing else has run in the pod.
			job := &fillJob{Target: target, result: &results[i], volume: emptyDirAt(target.Name), reassigned: site.reassignsAll(target.Record)}
			results[i].Err = gate.Explain(ctx, WithRemedy(m.write(ctx, from, gate, id, job), id))
		}
	}
	if !slices.ContainsFunc(results, func(r FillResult) bool { return r.Err != nil }) {
		results[0].Err = m.openGate(ctx, pod)
	}
	return results
}

func (m *Movers) openGate(ctx context.Context, pod *corev1.Pod) error {
	// The gate may end before it has replied, so only the pod can tell.
	opening := mover.OpenGate(ctx, m.runner.Guest(pod, gateName), gateFile)
	released := func(pod *corev1.Pod) (bool, error) { return !IsHeld(pod), nil }
	if err := m.runner.Await(ctx, pod, pods.CleanUpTimeout, "the pod did not go on", released); err != nil {
		return errors.Join(err, opening)
	}
	return nil
}

// CompareEmptyDir returns the first way in which a running pod's emptyDir differs
// from its data in a backup, or "". It adds a guest to a pod that has none.
func (m *Movers) CompareEmptyDir(ctx context.Context, from *repo.Repository, pod *corev1.Pod, target Target) (string, error) {
	guest, err := m.guestToCompare(ctx, pod, target)
	if err != nil {
		return "", err
	}
	return mover.Compare(ctx, guest, mover.RestoreJob{Volume: emptyDirAt(target.Name), Root: target.Root, Repo: from})
}

func (m *Movers) guestToCompare(ctx context.Context, pod *corev1.Pod, target Target) (*pods.Pod, error) {
	if guest := m.runner.FindGuest(pod, target.Name); guest != nil {
		return guest, nil
	}
	if pods.TooTightForGuest(&pod.Spec) {
		return nil, errors.New("the pod's memory limit leaves no room for a mover")
	}
	site, err := m.Survey(ctx, pod.Namespace)
	if err != nil {
		return nil, err
	}
	id, _, err := site.AdmitIdentity(target.Record.Identity)
	if err != nil {
		return nil, err
	}
	return m.StartGuest(ctx, pod, target.Name, id)
}

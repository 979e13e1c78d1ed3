package usage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Mount is one volume of a consumer.
type Mount struct {
	*Consumer
	// Volume is its name in the pod.
	Volume string
}

// Writable reports whether any container, init containers included, can write to it.
func (m Mount) Writable() bool {
	return slices.ContainsFunc(m.Spec.Containers, m.writableIn) || slices.ContainsFunc(m.Spec.InitContainers, m.writableIn)
}

func (m Mount) writableIn(c corev1.Container) bool {
	if v := m.VolumeNamed(m.Volume); v != nil && v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ReadOnly {
		return false
	}
	return m.mountedIn(c, true)
}

func (m Mount) mountedIn(c corev1.Container, forWriting bool) bool {
	return slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == m.Volume }) ||
		slices.ContainsFunc(c.VolumeMounts, func(v corev1.VolumeMount) bool { return v.Name == m.Volume && !(forWriting && v.ReadOnly) })
}

// Writes reports whether an active pod can write to it just now: in a container or a sidecar, or while it starts.
func (m Mount) Writes() bool {
	stillRuns := func(c corev1.Container) bool {
		return m.writableIn(c) && (c.RestartPolicy != nil || m.Status.Phase != corev1.PodRunning)
	}
	return m.Active() && (slices.ContainsFunc(m.Spec.Containers, m.writableIn) || slices.ContainsFunc(m.Spec.InitContainers, stillRuns))
}

// Containers returns those that tell whose the files are: those that mount it for
// writing, or failing that for reading. Init containers count only where no other
// does, since they often run as root to prepare a volume for another user.
func (m Mount) Containers() []corev1.Container {
	for _, all := range [][]corev1.Container{m.Spec.Containers, m.Spec.InitContainers} {
		for _, forWriting := range []bool{true, false} {
			found := slices.DeleteFunc(slices.Clone(all), func(c corev1.Container) bool { return !m.mountedIn(c, forWriting) })
			if len(found) > 0 {
				return found
			}
		}
	}
	return nil
}

// PathIn returns where a container mounts it, or "".
func (m Mount) PathIn(container string) string {
	for _, c := range slices.Concat(m.Spec.Containers, m.Spec.InitContainers) {
		if i := slices.IndexFunc(c.VolumeMounts, func(v corev1.VolumeMount) bool { return v.Name == m.Volume }); i >= 0 && c.Name == container {
			return c.VolumeMounts[i].MountPath
		}
		if i := slices.IndexFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == m.Volume }); i >= 0 && c.Name == container {
			return c.VolumeDevices[i].DevicePath
		}
	}
	return ""
}

// Consumers are those of one namespace.
type Consumers []*Consumer

// OfPods returns pods as consumers.
func OfPods(pods []*corev1.Pod) Consumers {
	all := make(Consumers, len(pods))
	for i, pod := range pods {
		all[i] = OfPod(pod)
	}
	return all
}

// Mounts returns every use of a claim, by pods in any state and by templates.
func (all Consumers) Mounts(claim string) (mounts []Mount) {
	for _, c := range all {
		mounts = append(mounts, c.Mounts(claim)...)
	}
	return mounts
}

// Users returns the mounts that best tell how a claim is used: those of active
// pods, failing that those of other pods, and failing that those of templates.
func (all Consumers) Users(claim string) []Mount {
	mounts := all.Mounts(claim)
	for _, counts := range []func(Mount) bool{Mount.Active, Mount.IsPod} {
		if slices.ContainsFunc(mounts, counts) {
			return slices.DeleteFunc(mounts, func(m Mount) bool { return !counts(m) })
		}
	}
	return mounts
}

// Writers returns the pods that can write to a claim just now.
func (all Consumers) Writers(claim string) (writers Consumers) {
	for _, c := range all {
		if slices.ContainsFunc(c.Mounts(claim), Mount.Writes) {
			writers = append(writers, c)
		}
	}
	return writers
}

// Shared reports whether many nodes can mount a claim with these access modes.
func Shared(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

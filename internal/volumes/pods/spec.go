package pods

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Container is the name of a mover's container in a pod of its own.
const Container = "mover"

// Mount puts a claim at a path: a directory, or with Block a device. Without a
// path, the claim only decides where the pod runs, and the kubelet leaves it alone.
type Mount struct {
	Claim    string
	Path     string
	ReadOnly bool
	Block    bool
}

// noSidecars turns off the injectors of the common service meshes and agents.
var noSidecars = map[string]string{
	"sidecar.istio.io/inject":              "false",
	"linkerd.io/inject":                    "disabled",
	"kuma.io/sidecar-injection":            "disabled",
	"consul.hashicorp.com/connect-inject":  "false",
	"openservicemesh.io/sidecar-injection": "disabled",
}

// noEviction keeps autoscalers from taking away the node of a pod whose work would have to start over.
var noEviction = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	"karpenter.sh/do-not-disrupt":                    "true",
}

// NewContainer returns a mover's container, whose first process is `davit mover` with these arguments.
func (r *Runner) NewContainer(name string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Image: r.image, ImagePullPolicy: corev1.PullIfNotPresent, Command: append([]string{"davit", "mover"}, args...),
	}
}

// Spec returns a pod for Start, to which the caller adds who it runs as, where,
// and its size. Its one container idles, and it has no label that an application's
// Service would select. purpose is one lower-case word for its name, such as "backup".
func (r *Runner) Spec(namespace, purpose string, mounts []Mount) *corev1.Pod {
	container := r.NewContainer(Container, "idle", "--patience="+r.startTimeout.String())
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: r.Meta(namespace, purpose),
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			AutomountServiceAccountToken:  new(false),
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
	maps.Copy(pod.Annotations, noSidecars)
	maps.Copy(pod.Annotations, noEviction)
	pod.Labels["sidecar.istio.io/inject"], pod.Labels["kuma.io/sidecar-injection"] = "false", "disabled"
	for i, mount := range mounts {
		name := "volume-" + strconv.Itoa(i)
		// Only a read-only source keeps the kubelet from applying an fsGroup, and the runtime from
		// relabelling. Neither touches a device, which a driver might make read-only for its app too.
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{
			ClaimName: mount.Claim, ReadOnly: mount.ReadOnly && !mount.Block,
		}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		if mount.Path == "" {
			continue
		}
		if mount.Block {
			container.VolumeDevices = append(container.VolumeDevices, corev1.VolumeDevice{Name: name, DevicePath: mount.Path})
		} else {
			container.VolumeMounts = append(container.VolumeMounts,
				corev1.VolumeMount{Name: name, MountPath: mount.Path, ReadOnly: mount.ReadOnly})
		}
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}

// ReadFolders returns where a pod of Spec has the file systems that it only reads.
func ReadFolders(pod *corev1.Pod) (paths []string) {
	if c := pod.Spec.Containers[0]; c.Name == Container {
		for _, mount := range c.VolumeMounts {
			if mount.ReadOnly {
				paths = append(paths, mount.MountPath)
			}
		}
	}
	return paths
}

package transfer

import corev1 "k8s.io/api/core/v1"

const (
	// Port is where a receiving pod takes connections. The other ports are on loopback.
	Port = 8443
	// PortName is its name in that pod.
	PortName = "tls"
	// relayPort is where a sending pod waits for davit to relay.
	relayPort = 8444
	// rsyncAddress reaches the receiver in both pods: in the sending one, through the tunnel.
	rsyncAddress = "127.0.0.1:8873"

	tunnelContainer = "tunnel"
)

// AddTunnel gives a mover pod a second container to face the network, with no volume and no capability.
func AddTunnel(pod *corev1.Pod) {
	tunnel := pod.Spec.Containers[0].DeepCopy()
	tunnel.Name, tunnel.VolumeMounts, tunnel.SecurityContext.Capabilities.Add = tunnelContainer, nil, nil
	pod.Spec.Containers = append(pod.Spec.Containers, *tunnel)
}

// AsReceiver adds what the receiving end needs to a pod that has its tunnel.
func AsReceiver(pod *corev1.Pod) {
	mover, tunnel := &pod.Spec.Containers[0], &pod.Spec.Containers[1]
	tunnel.Ports = []corev1.ContainerPort{{Name: PortName, ContainerPort: Port}}
	scratch := corev1.Volume{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, scratch)
	mover.VolumeMounts = append(mover.VolumeMounts, corev1.VolumeMount{Name: scratch.Name, MountPath: "/tmp"})
	if *pod.Spec.SecurityContext.RunAsUser == 0 {
		// A daemon started by root sets its groups, even to those that it has.
		mover.SecurityContext.Capabilities.Add = append(mover.SecurityContext.Capabilities.Add, "SETGID")
	}
}

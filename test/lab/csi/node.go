package csi

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

// A node has the files of this process, but mounts of its own.
type node struct {
	spec.UnimplementedNodeServer
	*Storage
	name string
	pid  int
}

// run runs mount or umount on the node.
func (n *node) run(command string, args ...string) error {
	return run("nsenter", append([]string{"--target", strconv.Itoa(n.pid), "--mount", "--pid", command, "--no-mtab"}, args...)...)
}

func (n *node) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	labels := map[string]string{corev1.LabelTopologyZone: zone(n.name), NodeLabel: n.name}
	return &spec.NodeGetInfoResponse{NodeId: n.name, AccessibleTopology: &spec.Topology{Segments: labels}}, nil
}

func (*node) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	response := &spec.NodeGetCapabilitiesResponse{}
	for _, call := range []spec.NodeServiceCapability_RPC_Type{
		spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, spec.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	} {
		response.Capabilities = append(response.Capabilities, &spec.NodeServiceCapability{
			Type: &spec.NodeServiceCapability_Rpc{Rpc: &spec.NodeServiceCapability_RPC{Type: call}},
		})
	}
	return response, nil
}

func (n *node) NodeStageVolume(_ context.Context, request *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	v, err := n.volume(request.GetVolumeId())
	switch {
	case err != nil:
		return nil, err
	case v.Topology != Anywhere && v.node != n.name:
		return nil, status.Errorf(codes.FailedPrecondition, "the volume is out of reach of node %s", n.name)
	case v.folder != "":
		err = n.mount(v, request.GetStagingTargetPath(), false, "-t", "ext4", v.device.Name())
	}
	return &spec.NodeStageVolumeResponse{}, err
}

func (n *node) NodePublishVolume(_ context.Context, request *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	v, err := n.volume(request.GetVolumeId())
	if err != nil {
		return nil, err
	}
	target, options := request.GetTargetPath(), "bind"
	if request.GetReadonly() {
		options += ",ro"
	}
	if _, done := v.mounts[target]; done {
		return &spec.NodePublishVolumeResponse{}, nil
	}
	for path, m := range v.mounts {
		if v.OneMode && request.GetReadonly() && m.writer && m.node == n.name {
			return nil, status.Errorf(codes.Internal, "%s already mounted on %s", v.device.Name(), path)
		}
	}
	source := request.GetStagingTargetPath()
	if v.folder == "" {
		source, err = v.device.Name(), os.WriteFile(target, nil, 0o600)
	} else {
		err = os.MkdirAll(target, 0o750)
	}
	if err == nil {
		// As a slave, it keeps the mount below from spreading to the volume's other mounts.
		err = n.mount(v, target, !request.GetReadonly(), "--make-slave", "-o", options, source)
	}
	if folder := filepath.Join(target, snapshotFolder); err == nil && v.SnapshotFolder && v.folder != "" {
		err = n.run("mount", "-o", "bind,ro", folder, folder)
	}
	return &spec.NodePublishVolumeResponse{}, err
}

func (n *node) NodeUnpublishVolume(_ context.Context, request *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	if err := n.unmount(request.GetVolumeId(), request.GetTargetPath()); err != nil {
		return nil, err
	}
	if err := os.Remove(request.GetTargetPath()); err != nil && !os.IsNotExist(err) {
		return nil, err
	}
	return &spec.NodeUnpublishVolumeResponse{}, nil
}

func (n *node) NodeUnstageVolume(_ context.Context, request *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	return &spec.NodeUnstageVolumeResponse{}, n.unmount(request.GetVolumeId(), request.GetStagingTargetPath())
}

func (n *node) mount(v *volume, path string, writer bool, args ...string) error {
	if _, done := v.mounts[path]; done {
		return nil
	}
	if err := n.run("mount", append(args, path)...); err != nil {
		return err
	}
	v.mounts[path] = mount{node: n.name, writer: writer}
	return nil
}

func (n *node) unmount(id, path string) error {
	v := n.volumes[id]
	if v == nil || v.mounts[path] == (mount{}) {
		return nil
	}
	// A lazy unmount takes the mounts below with it.
	if err := n.run("umount", "--lazy", path); err != nil {
		return err
	}
	delete(v.mounts, path)
	return nil
}

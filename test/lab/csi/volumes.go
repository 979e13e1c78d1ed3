package csi

import (
	"context"
	"path/filepath"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
)

const (
	// FolderAttribute is the volume attribute that says where the lab's supervisor
	// has the file system mounted.
	FolderAttribute = "folder"
	// NodeLabel is the topology key of NodeLocal volumes.
	NodeLabel = "topology.lab.davit.dev/node"
)

type volume struct {
	*disk
	settings
	size int64
	// node is where the volume was made.
	node string
	// mounts holds the paths at which it is staged or published, on any node.
	mounts map[string]mount
}

type mount struct {
	node string
	// writer is set for a pod's mount that is not read-only.
	writer bool
}

// zone is the zone that a node is alone in.
func zone(node string) string { return "zone-" + node }

func (v *volume) topology() []*spec.Topology {
	switch v.Topology {
	case NodeLocal:
		return []*spec.Topology{{Segments: map[string]string{NodeLabel: v.node}}}
	case Zonal:
		return []*spec.Topology{{Segments: map[string]string{corev1.LabelTopologyZone: zone(v.node)}}}
	default:
		return nil
	}
}

func (s *Storage) volume(id string) (*volume, error) {
	if v := s.volumes[id]; v != nil {
		return v, nil
	}
	return nil, status.Errorf(codes.NotFound, "there is no volume %s", id)
}

type controller struct {
	spec.UnimplementedControllerServer
	*Storage
	driver Driver
}

func (c *controller) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	calls := []spec.ControllerServiceCapability_RPC_Type{
		spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME, spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER,
	}
	if c.driver.HasSnapshots() {
		calls = append(calls, spec.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT, spec.ControllerServiceCapability_RPC_LIST_SNAPSHOTS)
	}
	response := &spec.ControllerGetCapabilitiesResponse{}
	for _, call := range calls {
		response.Capabilities = append(response.Capabilities, &spec.ControllerServiceCapability{
			Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: call}},
		})
	}
	return response, nil
}

func (c *controller) CreateVolume(_ context.Context, request *spec.CreateVolumeRequest) (_ *spec.CreateVolumeResponse, err error) {
	v := c.volumes[request.GetName()]
	if v == nil {
		if v, err = c.create(request); err != nil {
			return nil, err
		}
	}
	return &spec.CreateVolumeResponse{Volume: &spec.Volume{
		VolumeId: request.GetName(), CapacityBytes: v.size, ContentSource: request.GetVolumeContentSource(),
		VolumeContext: map[string]string{FolderAttribute: v.folder}, AccessibleTopology: v.topology(),
	}}, nil
}

func (c *controller) create(request *spec.CreateVolumeRequest) (*volume, error) {
	var source *snapshot
	var image string
	if id := request.GetVolumeContentSource().GetSnapshot().GetSnapshotId(); id != "" {
		if source = c.snapshots[id]; source == nil {
			return nil, status.Errorf(codes.NotFound, "there is no snapshot %s", id)
		}
		image = source.image
	}
	v, err := planVolume(request, source)
	switch {
	case err != nil:
		return nil, err
	case source == nil && c.holds.has(v.holds, Provision):
		return nil, status.Error(codes.DeadlineExceeded, "the volume is still being created")
	case source != nil && c.holds.has(v.holds, Clone):
		return nil, status.Error(codes.Aborted, "clone from snapshot is already in progress")
	}
	block := slices.ContainsFunc(request.GetVolumeCapabilities(), func(c *spec.VolumeCapability) bool { return c.GetBlock() != nil })
	if v.disk, err = newDisk(filepath.Join(c.dir, request.GetName()), v.size, image, block); err != nil {
		return nil, err
	}
	c.volumes[request.GetName()] = v
	if v.SnapshotFolder && !block {
		return v, v.addSnapshotFolder()
	}
	return v, nil
}

// planVolume decides a volume's size and place. The source may be nil.
func planVolume(request *spec.CreateVolumeRequest, source *snapshot) (*volume, error) {
	settings, err := parseSettings(request.GetParameters())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	if settings.Topology != Anywhere && slices.ContainsFunc(request.GetVolumeCapabilities(), onSeveralNodes) {
		return nil, status.Error(codes.InvalidArgument, "a disk can be used on one node only")
	}
	v := &volume{settings: settings, size: request.GetCapacityRange().GetRequiredBytes(), mounts: map[string]mount{}}
	if unit := v.RoundTo; unit > 0 {
		v.size = (v.size + unit - 1) / unit * unit
	}
	if source != nil && v.size < source.size {
		return nil, status.Errorf(codes.OutOfRange, "the snapshot needs a volume of %d bytes", source.size)
	}
	places := request.GetAccessibilityRequirements()
	for _, place := range slices.Concat(places.GetPreferred(), places.GetRequisite()) {
		v.node = place.GetSegments()[NodeLabel]
		if source == nil || source.Topology != NodeLocal || source.node == v.node {
			return v, nil
		}
	}
	// This code makes the provisioner hand the claim back to the scheduler.
	return nil, status.Error(codes.ResourceExhausted, "the volume cannot be made on any node that is allowed")
}

func onSeveralNodes(c *spec.VolumeCapability) bool {
	return slices.Contains([]spec.VolumeCapability_AccessMode_Mode{
		spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
		spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
		spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER,
	}, c.GetAccessMode().GetMode())
}

func (c *controller) DeleteVolume(_ context.Context, request *spec.DeleteVolumeRequest) (*spec.DeleteVolumeResponse, error) {
	v := c.volumes[request.GetVolumeId()]
	if v == nil {
		return &spec.DeleteVolumeResponse{}, nil
	}
	if len(v.mounts) > 0 {
		return nil, status.Error(codes.FailedPrecondition, "the volume is still mounted")
	}
	delete(c.volumes, request.GetVolumeId())
	return &spec.DeleteVolumeResponse{}, v.remove()
}

package csi

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// A snapshot outlives its volume, whose settings, size and node it keeps.
type snapshot struct {
	settings
	id, volume, group string
	image             string
	size              int64
	node              string
	cut               time.Time
	ready             bool
}

// describe reports a snapshot, which is ready from the first time that its upload is not held.
func (s *Storage) describe(snap *snapshot) *spec.Snapshot {
	snap.ready = snap.ready || !s.holds.has(snap.holds, Upload)
	return &spec.Snapshot{
		SnapshotId: snap.id, SourceVolumeId: snap.volume, GroupSnapshotId: snap.group,
		SizeBytes: snap.size, CreationTime: timestamppb.New(snap.cut), ReadyToUse: snap.ready,
	}
}

// cut takes snapshots, of which the IDs are set, at one instant. The name is the request's.
func (s *Storage) cut(name string, snaps ...*snapshot) error {
	s.tries[name]++
	copies := map[*disk]string{}
	for _, snap := range snaps {
		v, err := s.volume(snap.volume)
		switch {
		case err != nil:
			return err
		case v.RefuseSnapshots:
			return status.Error(codes.FailedPrecondition, "this volume cannot have snapshots")
		case s.tries[name] <= v.SnapshotFailures || s.holds.has(v.holds, Cut):
			return status.Error(codes.Unavailable, "the rate of snapshot requests is too high")
		}
		snap.settings, snap.size, snap.node = v.settings, v.size, v.node
		snap.image = filepath.Join(s.dir, snap.id+".img")
		copies[v.disk] = snap.image
	}
	if err := copyAtOnce(copies); err != nil {
		return err
	}
	delete(s.tries, name)
	now := time.Now()
	for _, snap := range snaps {
		snap.cut, s.snapshots[snap.id] = now, snap
	}
	return nil
}

func (s *Storage) discard(snap *snapshot) error {
	delete(s.snapshots, snap.id)
	return os.Remove(snap.image)
}

func (c *controller) CreateSnapshot(_ context.Context, request *spec.CreateSnapshotRequest) (*spec.CreateSnapshotResponse, error) {
	name := request.GetName()
	if c.snapshots[name] == nil {
		if err := c.cut(name, &snapshot{id: name, volume: request.GetSourceVolumeId()}); err != nil {
			return nil, err
		}
	}
	return &spec.CreateSnapshotResponse{Snapshot: c.describe(c.snapshots[name])}, nil
}

// ListSnapshots finds one snapshot by its ID, which is all that the snapshotter asks of it.
func (c *controller) ListSnapshots(_ context.Context, request *spec.ListSnapshotsRequest) (*spec.ListSnapshotsResponse, error) {
	if request.GetSnapshotId() == "" {
		return nil, status.Error(codes.InvalidArgument, "the request names no snapshot")
	}
	response := &spec.ListSnapshotsResponse{}
	if snap := c.snapshots[request.GetSnapshotId()]; snap != nil {
		response.Entries = []*spec.ListSnapshotsResponse_Entry{{Snapshot: c.describe(snap)}}
	}
	return response, nil
}

func (c *controller) DeleteSnapshot(_ context.Context, request *spec.DeleteSnapshotRequest) (*spec.DeleteSnapshotResponse, error) {
	switch snap := c.snapshots[request.GetSnapshotId()]; {
	case snap == nil:
		return &spec.DeleteSnapshotResponse{}, nil
	case snap.group != "":
		return nil, status.Error(codes.InvalidArgument, "the snapshot can only be deleted with its group")
	default:
		return &spec.DeleteSnapshotResponse{}, c.discard(snap)
	}
}

type groupController struct {
	spec.UnimplementedGroupControllerServer
	*Storage
}

func (*groupController) GroupControllerGetCapabilities(context.Context, *spec.GroupControllerGetCapabilitiesRequest) (*spec.GroupControllerGetCapabilitiesResponse, error) {
	call := &spec.GroupControllerServiceCapability_RPC{Type: spec.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	return &spec.GroupControllerGetCapabilitiesResponse{
		Capabilities: []*spec.GroupControllerServiceCapability{{Type: &spec.GroupControllerServiceCapability_Rpc{Rpc: call}}},
	}, nil
}

// describeGroup returns nil if there is no such group.
func (g *groupController) describeGroup(id string) (group *spec.VolumeGroupSnapshot) {
	for _, snap := range g.snapshots {
		if snap.group != id {
			continue
		}
		member := g.describe(snap)
		if group == nil {
			group = &spec.VolumeGroupSnapshot{GroupSnapshotId: id, CreationTime: member.GetCreationTime(), ReadyToUse: true}
		}
		group.Snapshots = append(group.Snapshots, member)
		group.ReadyToUse = group.GetReadyToUse() && member.GetReadyToUse()
	}
	return group
}

func (g *groupController) CreateVolumeGroupSnapshot(_ context.Context, request *spec.CreateVolumeGroupSnapshotRequest) (*spec.CreateVolumeGroupSnapshotResponse, error) {
	name := request.GetName()
	if g.describeGroup(name) == nil {
		var members []*snapshot
		for _, id := range request.GetSourceVolumeIds() {
			members = append(members, &snapshot{id: name + "-" + id, volume: id, group: name})
		}
		if err := g.cut(name, members...); err != nil {
			return nil, err
		}
	}
	return &spec.CreateVolumeGroupSnapshotResponse{GroupSnapshot: g.describeGroup(name)}, nil
}

func (g *groupController) GetVolumeGroupSnapshot(_ context.Context, request *spec.GetVolumeGroupSnapshotRequest) (*spec.GetVolumeGroupSnapshotResponse, error) {
	group := g.describeGroup(request.GetGroupSnapshotId())
	if group == nil {
		return nil, status.Errorf(codes.NotFound, "there is no group snapshot %s", request.GetGroupSnapshotId())
	}
	return &spec.GetVolumeGroupSnapshotResponse{GroupSnapshot: group}, nil
}

func (g *groupController) DeleteVolumeGroupSnapshot(_ context.Context, request *spec.DeleteVolumeGroupSnapshotRequest) (_ *spec.DeleteVolumeGroupSnapshotResponse, err error) {
	for _, snap := range g.snapshots {
		if snap.group != "" && snap.group == request.GetGroupSnapshotId() {
			err = errors.Join(err, g.discard(snap))
		}
	}
	return &spec.DeleteVolumeGroupSnapshotResponse{}, err
}

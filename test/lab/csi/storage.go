package csi

import (
	"context"
	"errors"
	"net"
	"sync"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Storage is one cluster's volumes and snapshots, for all of the Drivers.
type Storage struct {
	dir   string
	holds Holds

	mu        sync.Mutex // is held through each call, and guards the rest
	volumes   map[string]*volume
	snapshots map[string]*snapshot
	// tries counts the requests for each snapshot or group that has not been cut.
	tries   map[string]int
	servers []*grpc.Server
	closed  bool
}

// NewStorage keeps images in dir. Its mounts must not propagate to the nodes, since
// kubelet does not unstage a device that is mounted elsewhere.
func NewStorage(dir string, holds Holds) *Storage {
	return &Storage{dir: dir, holds: holds, volumes: map[string]*volume{}, snapshots: map[string]*snapshot{}, tries: map[string]int{}}
}

// ServeController answers a driver's provisioner and snapshotter on a socket, until Close.
func (s *Storage) ServeController(d Driver, socket string) error {
	return s.serve(d, socket, func(server *grpc.Server) {
		spec.RegisterControllerServer(server, &controller{Storage: s, driver: d})
		if d == Groups {
			spec.RegisterGroupControllerServer(server, &groupController{Storage: s})
		}
	})
}

// ServeNode answers a node's kubelet and registrar on a socket, until Close. It
// mounts in the namespaces of the process pid.
func (s *Storage) ServeNode(d Driver, socket, name string, pid int) error {
	return s.serve(d, socket, func(server *grpc.Server) {
		spec.RegisterNodeServer(server, &node{Storage: s, name: name, pid: pid})
	})
}

func (s *Storage) serve(d Driver, socket string, register func(*grpc.Server)) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(s.oneAtATime))
	spec.RegisterIdentityServer(server, identity{driver: d})
	register(server)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.servers = append(s.servers, server)
	go func() { _ = server.Serve(listener) }()
	return nil
}

func (s *Storage) oneAtATime(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, status.Error(codes.Unavailable, "the lab is stopping")
	}
	return handle(ctx, request)
}

// Close deletes every volume, and gives back the machine's loop devices.
func (s *Storage) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, server := range s.servers {
		server.Stop()
	}
	for _, v := range s.volumes {
		err = errors.Join(err, v.remove())
	}
	return err
}

type identity struct {
	spec.UnimplementedIdentityServer
	driver Driver
}

func (i identity) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: i.driver.Name(), VendorVersion: "lab"}, nil
}

func (identity) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{}, nil
}

func (i identity) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	services := []spec.PluginCapability_Service_Type{
		spec.PluginCapability_Service_CONTROLLER_SERVICE, spec.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS,
	}
	if i.driver == Groups {
		services = append(services, spec.PluginCapability_Service_GROUP_CONTROLLER_SERVICE)
	}
	response := &spec.GetPluginCapabilitiesResponse{}
	for _, service := range services {
		response.Capabilities = append(response.Capabilities, &spec.PluginCapability{
			Type: &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: service}},
		})
	}
	return response, nil
}

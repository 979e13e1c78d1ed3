package csi

import (
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestPlanVolume(t *testing.T) {
	local := &snapshot{settings: settings{Behaviour: Behaviour{Topology: NodeLocal}}, node: "b", size: 10}
	for name, test := range map[string]struct {
		behaviour Behaviour
		source    *snapshot
		allowed   []string
		shared    bool

		code codes.Code
		// place is the value of the volume's one topology key.
		place string
		size  int64
	}{
		"zonal":                      {allowed: []string{"a", "b"}, place: "zone-a", size: 10},
		"rounded":                    {behaviour: Behaviour{RoundTo: 8}, allowed: []string{"a"}, place: "zone-a", size: 16},
		"round already":              {behaviour: Behaviour{RoundTo: 5}, allowed: []string{"a"}, place: "zone-a", size: 10},
		"shared disk":                {allowed: []string{"a"}, shared: true, code: codes.InvalidArgument},
		"shared file system":         {behaviour: Behaviour{Topology: Anywhere}, allowed: []string{"a"}, shared: true, size: 10},
		"unknown topology":           {behaviour: Behaviour{Topology: "rack"}, allowed: []string{"a"}, code: codes.InvalidArgument},
		"snapshot of another zone":   {source: &snapshot{node: "b", size: 10}, allowed: []string{"a"}, place: "zone-a", size: 10},
		"snapshot that is too large": {source: &snapshot{size: 11}, allowed: []string{"a"}, code: codes.OutOfRange},
		"local snapshot":             {behaviour: local.Behaviour, source: local, allowed: []string{"a", "b"}, place: "b", size: 10},
		"local snapshot elsewhere":   {behaviour: local.Behaviour, source: local, allowed: []string{"a"}, code: codes.ResourceExhausted},
	} {
		t.Run(name, func(t *testing.T) {
			request := &spec.CreateVolumeRequest{
				Parameters:                test.behaviour.parameters("class"),
				CapacityRange:             &spec.CapacityRange{RequiredBytes: 10},
				AccessibilityRequirements: &spec.TopologyRequirement{},
			}
			for _, node := range test.allowed {
				places := request.GetAccessibilityRequirements()
				places.Requisite = append(places.Requisite, &spec.Topology{Segments: map[string]string{NodeLabel: node}})
			}
			if test.shared {
				mode := &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER}
				request.VolumeCapabilities = []*spec.VolumeCapability{{AccessMode: mode}}
			}
			v, err := planVolume(request, test.source)
			if status.Code(err) != test.code {
				t.Fatalf("got %v, want %v", err, test.code)
			}
			if err != nil {
				return
			}
			var place string
			for _, topology := range v.topology() {
				for _, value := range topology.GetSegments() {
					place += value
				}
			}
			if place != test.place || v.size != test.size {
				t.Errorf("got %d bytes in %q, want %d in %q", v.size, place, test.size, test.place)
			}
		})
	}
}

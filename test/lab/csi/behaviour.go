package csi

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Behaviour is how the volumes of a StorageClass, and their snapshots, behave.
// The zero value is a cloud disk that is quick and never fails.
type Behaviour struct {
	Topology Topology `json:"topology,omitempty"`
	// RoundTo makes each volume's size a multiple of this many bytes.
	RoundTo int64 `json:"roundTo,omitempty"`
	// SnapshotFolder shows a read-only .snapshot at each volume's root, as NetApp does.
	SnapshotFolder bool `json:"snapshotFolder,omitempty"`
	// OneMode refuses to publish a volume read-only on a node where it is published writable.
	OneMode bool `json:"oneMode,omitempty"`
	// SnapshotFailures is how many tries of each snapshot fail before one succeeds.
	SnapshotFailures int `json:"snapshotFailures,omitempty"`
	// RefuseSnapshots makes every try fail.
	RefuseSnapshots bool `json:"refuseSnapshots,omitempty"`
}

// Topology says where a volume can be used. Each node is a zone of its own.
type Topology string

// The topologies.
const (
	// Zonal volumes stay in their zone, and their snapshots can fill a volume in any.
	Zonal Topology = ""
	// NodeLocal volumes and their snapshots stay on their node, as with LVM.
	NodeLocal Topology = "node"
	// Anywhere volumes can be used on every node, and by several at once, as with CephFS.
	Anywhere Topology = "anywhere"
)

// The parameters of a StorageClass. The driver ignores any others.
const (
	behaviourParameter = "behaviour"
	// holdsParameter is the name under which the class is held, which a copy of the class keeps.
	holdsParameter = "holds"
)

func (b Behaviour) parameters(class string) map[string]string {
	encoded, _ := json.Marshal(b) // it has only plain fields
	return map[string]string{behaviourParameter: string(encoded), holdsParameter: class}
}

// settings are what a volume takes from its StorageClass, and passes to its snapshots.
type settings struct {
	Behaviour
	holds string
}

func parseSettings(parameters map[string]string) (settings, error) {
	s := settings{holds: parameters[holdsParameter]}
	if encoded, set := parameters[behaviourParameter]; set {
		decoder := json.NewDecoder(strings.NewReader(encoded))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&s.Behaviour); err != nil {
			return s, fmt.Errorf("the parameter %s: %w", behaviourParameter, err)
		}
	}
	if s.Topology != Zonal && s.Topology != NodeLocal && s.Topology != Anywhere {
		return s, fmt.Errorf("the topology %q is neither %q nor %q", s.Topology, NodeLocal, Anywhere)
	}
	return s, nil
}

// A Stage is a step that takes long in a cloud.
type Stage string

// The stages, with what the driver does while each is held.
const (
	// Provision answers DeadlineExceeded for an empty volume, as Filestore does.
	Provision Stage = "provision"
	// Clone answers Aborted for a volume from a snapshot, as CephFS does.
	Clone Stage = "clone"
	// Cut answers Unavailable for a snapshot, as a throttled API does.
	Cut Stage = "cut"
	// Upload keeps a snapshot that has been cut from being ready, as EBS does.
	Upload Stage = "upload"
)

// Stages lists them all.
var Stages = []Stage{Provision, Clone, Cut, Upload}

// Holds is a folder with a file named CLASS.STAGE for each stage that is held.
type Holds string

func (h Holds) file(class string, stage Stage) string {
	return filepath.Join(string(h), class+"."+string(stage))
}

// Hold keeps the volumes and snapshots of a class at a stage.
func (h Holds) Hold(class string, stage Stage) error {
	return errors.Join(os.MkdirAll(string(h), 0o755), os.WriteFile(h.file(class, stage), nil, 0o644))
}

// Release lets them go on. The stage need not be held.
func (h Holds) Release(class string, stage Stage) error { return os.RemoveAll(h.file(class, stage)) }

func (h Holds) has(class string, stage Stage) bool {
	_, err := os.Stat(h.file(class, stage))
	return err == nil
}

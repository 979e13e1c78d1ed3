package snapshot

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/volumes/snapshotapi"
)

// status is that of a VolumeSnapshot or a VolumeGroupSnapshot.
type status struct {
	Content      string `json:"boundVolumeSnapshotContentName"`
	GroupContent string `json:"boundVolumeGroupSnapshotContentName"`
	// CreationTime is set once the snapshot is cut, which may be long before it is ready.
	CreationTime *metav1.Time      `json:"creationTime"`
	ReadyToUse   bool              `json:"readyToUse"`
	RestoreSize  resource.Quantity `json:"restoreSize"`
	// Error is the latest. The snapshotter tries again after any, and keeps it here until the snapshot is ready.
	Error struct {
		Message string `json:"message"`
	} `json:"error"`
}

func (s status) isCut() bool { return s.CreationTime != nil || s.ReadyToUse }

// A stage is how a snapshot that is not ready is doing.
type stage struct {
	text string
	// limit is how long that may last. A healthy stage has none, but the run's timeout.
	limit time.Duration
}

var (
	cutting   = stage{text: "the driver is cutting it"}
	uploading = stage{text: "it is cut, and the driver is finishing it"}
	unnoticed = stage{"no snapshot controller has taken it up", 2 * time.Minute}
	// A call that takes this long times out in the snapshotter, and then shows as cutting.
	unanswered = stage{"its driver has not answered", 10 * time.Minute}
	// The snapshotter's pauses double from a second, so this allows for eight tries.
	failing = stage{"its driver keeps failing", 3 * time.Minute}
	refused = stage{"its driver refuses it", 30 * time.Second}
	// Once it is cut, an error that has passed looks the same as one that lasts.
	faltering = stage{"it is cut, but its driver has refused it since", 30 * time.Minute}
)

// stage disregards errorAtCut, which the cut has shown to be past.
func (s status) stage(errorAtCut string) stage {
	switch message := s.Error.Message; {
	case s.isCut() && message != errorAtCut && cluster.AnswerIn(message).IsRefusal():
		return faltering
	case s.isCut():
		return uploading
	case cluster.AnswerIn(message).IsRefusal():
		return refused
	case cluster.AnswerIn(message) == cluster.DriverAtWork:
		return cutting
	case message != "":
		return failing
	case s.Content+s.GroupContent == "":
		return unnoticed
	}
	return unanswered
}

// A watch gives up on a snapshot that stays too long in a stage that is not healthy.
type watch struct {
	what, errorAtCut string
	// entered has the first time of each stage, so that errors which take turns do not put that off.
	entered map[stage]time.Time
}

func newWatch(what, errorAtCut string) watch { return watch{what, errorAtCut, map[stage]time.Time{}} }

func (w watch) check(s status, now time.Time) (why string, _ error) {
	current := s.stage(w.errorAtCut)
	if current.limit == 0 {
		clear(w.entered)
	} else if _, found := w.entered[current]; !found {
		w.entered[current] = now
	}
	if why = current.text; s.Error.Message != "" && s.Error.Message != w.errorAtCut {
		why += ": " + s.Error.Message
	}
	if current.limit > 0 && now.Sub(w.entered[current]) > current.limit {
		return why, fmt.Errorf("%s has failed, since %s", w.what, why)
	}
	return why, nil
}

// awaitCut removes a snapshot that is not cut.
func (c Cutter) awaitCut(ctx context.Context, s *Snapshot, what string) error {
	w := newWatch(what, "")
	err := c.Runner.Wait(ctx, what, func() (bool, string, error) {
		made, err := c.read(ctx, s)
		if err != nil {
			return false, "", err
		} else if made.Status.isCut() {
			s.errorAtCut = made.Status.Error.Message
			return true, "", nil
		}
		why, err := w.check(made.Status, time.Now())
		return false, why, err
	})
	if err != nil {
		s.Remove()
	}
	return err
}

// AwaitReady waits until a claim can be made from the snapshot.
func (c Cutter) AwaitReady(ctx context.Context, s *Snapshot) error {
	w := newWatch("the snapshot of claim "+s.Claim.Namespace+"/"+s.Claim.Name, s.errorAtCut)
	return c.Runner.Wait(ctx, w.what, func() (bool, string, error) {
		own, err := c.read(ctx, s)
		if err == nil && s.inGroup && own.Status.ReadyToUse {
			own, err = c.member(ctx, s)
		}
		if err != nil || own.Status.ReadyToUse {
			s.ready = own
			return err == nil, "", err
		}
		why, err := w.check(own.Status, time.Now())
		return false, why, err
	})
}

// read decodes a group as if it were a VolumeSnapshot, for its status.
func (c Cutter) read(ctx context.Context, s *Snapshot) (*volumeSnapshot, error) {
	kind := snapshots
	if s.inGroup {
		kind = cluster.Kind[volumeSnapshot]{Resource: s.Route.Group.api.Snapshots()}
	}
	return kind.Get(ctx, c.Client, s.made.Key.Namespace, s.made.Key.Name)
}

// member returns one with no status while the group has none for the claim.
func (c Cutter) member(ctx context.Context, s *Snapshot) (*volumeSnapshot, error) {
	members, err := snapshotapi.MembersOf(ctx, c.Client, s.made.Key)
	own := &volumeSnapshot{}
	for _, o := range members {
		if o.Get("spec.source.persistentVolumeClaimName").Str == s.Claim.Name {
			return own, o.Decode(own)
		}
	}
	return own, err
}

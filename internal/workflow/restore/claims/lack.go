package claims

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/volumes/usage"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/mark"
	"davit.dev/davit/internal/workflow/restore/target"
)

// dataLost reports whether a claim had data that the backup lacks, though nobody chose that.
func (b Binding) dataLost(c *Claim) bool {
	if b.Backup.Manifest == nil || b.Backup.SkipData || c.Data != nil {
		return false
	}
	if stored := b.Backup.Manifest.Volume(c.Source.Key); stored != nil {
		return stored.LeftOut() == ""
	}
	if volumeName(c.Source) == "" || c.Source.Get("status.phase").Str == string(corev1.ClaimPending) {
		return false
	}
	// An imported backup has no record of the claim, but has the pods that may have opted it out.
	var users usage.Consumers
	for _, it := range b.Draft.Items {
		if it.Key.Is(object.Pod) && it.Source.Key.Namespace == c.Source.Key.Namespace {
			if pod := usage.Of(it.Source); pod != nil {
				users = append(users, pod)
			}
		}
	}
	return !usage.AllOptOut(users.Mounts(c.Source.Key.Name))
}

// lackWith judges a claim whose data is lost, and returns the mark to restore it with, if any.
// oldDisk names the volume with its data that it is given, if there is one.
func (c *Claim) lackWith(oldDisk string, allowed bool) (_ Lack, annotation string) {
	old := volumeName(c.Source)
	switch {
	case c.Live != nil && (c.Live.UID == c.Source.UID || c.Live.Annotation(mark.Filled) != "" || old != "" && volumeName(c.Live) == old):
		return NoLack, ""
	case c.Live == nil && oldDisk != "" && oldDisk == old:
		return NoLack, ""
	case c.Live == nil && oldDisk != "":
		return NoLack, mark.Filled // Under its new name, the next run would not know that volume.
	case allowed:
		return LackAccepted, mark.Filled
	}
	return LackHolds, mark.LacksData
}

// A Hold is a claim without its data, on which nothing new may start.
type Hold struct {
	Claim object.Key
	// StopsUsers says that the claim is known to be empty, so that existing workloads may not start on it either.
	StopsUsers bool
}

// HoldUsers calls off the steps that would start something on a claim without its data.
// Workloads that run on the claim already may still be updated.
func HoldUsers(d *draft.Draft, all List, stepOf func(object.Key) *plan.Step, inUse func(object.Key) bool) (holds []Hold, findings report.Findings) {
	lacking := all.Where(func(c *Claim) bool { return c.Lack != NoLack })
	users := usersOf(d, lacking)
	for _, c := range lacking {
		message := "gets a new, empty volume: the backup has no data of it, and its old volume cannot be used"
		if c.Live != nil {
			message = "lacks its data: the backup has none of it, and the claim is not on its old volume"
		}
		finding := report.ClaimWithoutData.On(c.Key, "%s %s", c.Key.Short(), message)
		if c.Lack == LackHolds {
			hold := Hold{c.Key, c.Live == nil || (c.Live.Annotation(mark.LacksData) != "" || volumeName(c.Live) == "") && !inUse(c.Key)}
			if held := hold.callOff(starters(d, List{c}, users), stepOf); len(held) > 0 {
				finding.Message += ". Held back: " + report.Some(held, 5)
			}
			holds, finding = append(holds, hold), finding.Remedyf("restore its data from another backup; "+
				"or, to start its workloads on what it holds, run this restore again with %s",
				report.Setting("allow").To(string(finding.Code)))
		}
		findings = append(findings, finding)
	}
	return holds, findings
}

// callOff returns the names of what is held.
func (h Hold) callOff(keys []object.Key, stepOf func(object.Key) *plan.Step) (names []string) {
	for _, key := range keys {
		s := stepOf(key)
		if s == nil || s.Err != nil {
			continue
		}
		if s.Action == report.Create || h.StopsUsers && s.Writes() {
			s.Action, s.Reason, s.Cascade = report.Hold, "would start on "+h.Claim.Short()+", which lacks its data", nil
		}
		if s.Action == report.Hold {
			names = append(names, key.Short())
		}
	}
	return names
}

// ReleaseAccepted records on existing claims without data that the user takes them as they are.
func ReleaseAccepted(ctx context.Context, t target.Cluster, all List, backup string) error {
	for _, c := range all {
		accepted := mark.Changes{mark.LacksData: ""}
		switch {
		case c.Live == nil || c.Data != nil || c.Lack == LackHolds, c.Lack == NoLack && c.Live.Annotation(mark.LacksData) == "":
			continue
		case c.Lack == LackAccepted:
			accepted[mark.Filled] = backup
		}
		if err := t.Mark(ctx, c.Key, accepted); err != nil {
			return fmt.Errorf("release %s: %w", c.Key.Short(), err)
		}
	}
	return nil
}

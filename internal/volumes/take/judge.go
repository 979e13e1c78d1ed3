package take

import (
	"fmt"
	"slices"
	"time"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/usage"
)

// observation is what was seen of a volume while it was taken.
type observation struct {
	// torn names files that would not hold still for its live copy.
	torn mover.Problems
	// change is what happened to it since the taking of it and its siblings began.
	change mover.Change
	since  time.Time
	// unwatched means that only its snapshot can tell of that.
	unwatched bool
	// late means that it was copied live after its snapshot failed, and some sibling was not taken again.
	late bool

	// hooks are the pre hooks that succeeded in its pods, and dumps what they left on it.
	hooks []*hookRun
	dumps []dump
	// linksTo are the volumes that its symbolic links lead into.
	linksTo []string
}

// note keeps the greatest change.
func (o *observation) note(change mover.Change) {
	if change.Kind > o.change.Kind {
		o.change = change
	}
}

// hookRun is a pre hook that has succeeded.
type hookRun struct {
	mover.Hook
	pod string
	// paths says where the hook's container mounts each volume.
	paths map[string]string
}

// A dump is a file that a pre hook wrote, and that has held still.
type dump struct {
	hook   *hookRun
	volume object.Key
	file   string
}

func (j *job) isTorn() bool { return j.seen.torn.Count > 0 }

// isWhole is false for a job that is a gap by itself, having failed or being torn.
func (j *job) isWhole() bool { return j.goesOn() && !j.isTorn() }

// outOfStep returns the siblings that are not of one instant. If only one changed,
// the others held still across its instant. Several may grow, as any live volume's
// files may. But what grows beside a volume that is rewritten may be its journal.
// New files and logs do not count, since they are taken after it; see mayLag.
func outOfStep(group jobs) jobs {
	changed := group.where(func(j *job) bool { return j.isWhole() && j.seen.change.Kind >= mover.Grown })
	rewritten := changed.where((*job).isRewritten)
	if len(changed) > 1 && len(rewritten) > 0 {
		return changed
	}
	// No one watched the others until a late one was taken.
	return rewritten.where(func(j *job) bool { return j.seen.late })
}

// judge gives a finding to each copy of a unit that is not of one instant.
func judge(all jobs) {
	stored := all.where(func(j *job) bool { return !j.result.Root.Subtree.IsZero() })
	for _, j := range stored.where((*job).isTorn) {
		finding := j.tornFinding()
		for _, hook := range j.seen.hooks {
			if d, found := dumpFor(j, hook, stored); found {
				j.result.Record.Torn, finding = false, d.finding(j.Key)
			}
		}
		j.result.Findings = append(j.result.Findings, finding)
	}
	for _, group := range stored.siblings() {
		for _, j := range outOfStep(group) {
			finding := report.VolumesOutOfStep.On(j.Key, "%s is not of the same instant as its pod's other volumes (%s)",
				j.Key.Short(), j.seen.change.Example).
				Remedyf("give the pod a pre hook that pauses writes until the post hook, or that writes a dump to one of its volumes; " +
					"if the volumes do not depend on each other, allow that")
			// Each is sound by itself. If they need one instant, they hold one database, and the dump is of that.
			for _, hook := range j.seen.hooks {
				if dumps := dumpsOf(hook, stored); len(dumps) > 0 && hook.paths[j.Key.Name] != "" {
					finding = dumps[0].finding(j.Key)
				}
			}
			j.result.Findings = append(j.result.Findings, finding)
		}
	}
}

func dumpsOf(hook *hookRun, on jobs) (dumps []dump) {
	for _, j := range on.where((*job).goesOn) {
		dumps = append(dumps, j.seen.dumps...)
	}
	return slices.DeleteFunc(dumps, func(d dump) bool { return d.hook != hook })
}

// dumpFor returns the dump that stands for a torn volume. One dump stands for one
// set of data in the hook's container: a volume, with those that links tie to it.
// That is the set it lies in, if that is torn, or else the only torn one that has no dump.
func dumpFor(torn *job, hook *hookRun, stored jobs) (dump, bool) {
	mounted := stored.where(func(j *job) bool { return hook.paths[j.Key.Name] != "" })
	var ties [][]*job
	for _, j := range mounted {
		ties = append(ties, append(mounted.where(func(to *job) bool { return slices.Contains(j.seen.linksTo, to.Key.Name) }), j))
	}
	var spare []dump
	var lacking []jobs
	for _, set := range usage.Connected(mounted, ties) {
		switch dumps := dumpsOf(hook, set); {
		case !slices.ContainsFunc(set, (*job).isTorn):
			spare = append(spare, dumps...)
		case len(dumps) == 0:
			lacking = append(lacking, set)
		case slices.Contains(set, torn):
			return dumps[0], true
		}
	}
	if len(spare) > 0 && len(lacking) == 1 && slices.Contains(lacking[0], torn) {
		return spare[0], true
	}
	return dump{}, false
}

func (d dump) finding(torn object.Key) report.Finding {
	text := fmt.Sprintf("%s would not hold still, so its live files are torn; what counts is %q in %s, which the pre hook of pod %s wrote",
		torn.Short(), d.file, d.volume.Short(), d.hook.pod)
	if mover.Mentions(d.hook.AtRestore, d.file) {
		return report.DumpLoadedByHook.On(torn, "%s", text)
	}
	return report.VolumeDumped.On(torn, "%s", text).
		Remedyf("load that dump after a restore, or give the pod a restore hook whose command names it")
}

func (j *job) tornFinding() report.Finding {
	remedy := "give its pod a pre hook that writes a dump to one of its volumes, or that pauses writes until the post hook"
	if len(j.seen.hooks) > 0 {
		remedy = "have the pre hook pause writes until the post hook, or run it in a container that mounts this volume " +
			"and have it write a dump there, such as dump.sql"
	}
	if j.claim != nil {
		snapshot := "take it by a snapshot"
		if j.route.Remedy != "" {
			snapshot += " (" + j.route.Lacking + ": " + j.route.Remedy + ")"
		}
		remedy = snapshot + ", or " + remedy
	}
	return report.VolumeTorn.On(j.Key,
		"%s would not hold still, so its copy is not of one instant and its files may not agree with each other (%s)",
		j.Key.Short(), j.seen.torn.Examples()).Remedyf("%s", remedy)
}

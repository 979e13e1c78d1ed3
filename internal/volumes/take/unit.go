package take

import (
	"slices"
	"sync"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/hooks"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/usage"
)

// job is one volume on its way.
type job struct {
	Volume
	result *Result
	seen   observation

	// pod is the mover that has the volume or its snapshot mounted just now, if any.
	pod      *pods.Pod
	snapshot *pods.Transient
	// snapshotFailed tells that failure from one of the copy, which a live one would share.
	snapshotFailed bool
	// copied is the latest copy, from which another can catch up.
	copied mover.Result
	// mark is where the watch for changes beside its siblings began.
	mark *mover.Mark
}

type jobs []*job

func (all jobs) where(keep func(*job) bool) jobs {
	return slices.DeleteFunc(slices.Clone(all), func(j *job) bool { return !keep(j) })
}

func (j *job) isLive() bool     { return j.Method == capture.Live }
func (j *job) isSnapshot() bool { return j.Method == capture.Snapshot }
func (j *job) goesOn() bool     { return j.result.Err == nil }

// each runs step at once for all the jobs that have not failed.
func (all jobs) each(step func(*job) error) {
	var running sync.WaitGroup
	for _, j := range all.where((*job).goesOn) {
		running.Go(func() { j.result.Err = step(j) })
	}
	running.Wait()
}

func (all jobs) keys() (keys []object.Key) {
	for _, j := range all {
		keys = append(keys, j.Key)
	}
	return keys
}

func (all jobs) guardedBy(h hooks.Backup) jobs {
	return all.where(func(j *job) bool { return h.Guards(j.Key) })
}

// siblings returns the groups of two or more volumes that the same pods write to,
// such as a database's tables and its journal. They are of use only if all are of one instant.
func (all jobs) siblings() (groups []jobs) {
	places := map[string]int{}
	for _, j := range all {
		var writers string
		for _, pod := range j.site.Consumers.Writers(j.Key.Name) {
			writers += pod.Key.String() + " "
		}
		if i, found := places[writers]; found {
			groups[i] = append(groups[i], j)
		} else if writers != "" {
			places[writers], groups = len(groups), append(groups, jobs{j})
		}
	}
	return slices.DeleteFunc(groups, func(group jobs) bool { return len(group) < 2 })
}

// unit is volumes and hooked pods that must be taken together.
type unit struct {
	namespace string
	jobs      jobs
	hooks     []hooks.Backup
}

func units(all jobs, hooked []hooks.Backup) (found []unit) {
	keys := all.keys()
	var ties [][]object.Key
	for _, group := range all.siblings() {
		ties = append(ties, group.keys())
	}
	for _, h := range hooked {
		keys, ties = append(keys, h.Pod.Key), append(ties, append(all.guardedBy(h).keys(), h.Pod.Key))
	}
	place := map[object.Key]int{}
	for i, part := range usage.Connected(keys, ties) {
		found = append(found, unit{namespace: part[0].Namespace})
		for _, key := range part {
			place[key] = i
		}
	}
	for _, j := range all {
		found[place[j.Key]].jobs = append(found[place[j.Key]].jobs, j)
	}
	for _, h := range hooked {
		found[place[h.Pod.Key]].hooks = append(found[place[h.Pod.Key]].hooks, h)
	}
	return found
}

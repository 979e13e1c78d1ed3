package take

import (
	"fmt"
	"strings"

	"davit.dev/davit/internal/volumes/snapshot"
)

// formGroups decides which siblings are cut as one: those of one driver that can do that.
func (all jobs) formGroups() {
	for _, j := range all {
		j.group, j.together = "", ""
	}
	for _, siblings := range all.where((*job).goesOn).siblings() {
		for _, j := range siblings {
			group := siblings.where(func(other *job) bool {
				return j.canGroup() && other.canGroup() && j.route.Group.Driver == other.route.Group.Driver
			})
			if len(group) < 2 {
				j.together = "it is checked for a common instant with " + siblings.without(j).names() + j.whyUngrouped()
				continue
			}
			j.group = group[0].Key.Short()
			j.together = fmt.Sprintf("it is cut with %s as one group of VolumeGroupSnapshotClass %s",
				group.without(j).names(), snapshot.GroupClass(group.sources()))
		}
	}
}

func (j *job) canGroup() bool { return j.isSnapshot() && j.route.Group.Class != "" }

func (j *job) whyUngrouped() string {
	if !j.isSnapshot() || j.route.Group.Lacking == "" {
		return ""
	}
	return ", since " + j.route.Group.Lacking
}

func (all jobs) without(j *job) jobs { return all.where(func(other *job) bool { return other != j }) }

func (all jobs) names() string {
	var names []string
	for _, j := range all {
		names = append(names, j.Key.Name)
	}
	return strings.Join(names, ", ")
}

func (all jobs) sources() (sources []snapshot.Source) {
	for _, j := range all {
		sources = append(sources, snapshot.Source{Claim: j.claim, Route: j.route})
	}
	return sources
}

// planGroups gives planned volumes what formGroups would decide for them as they are now.
func planGroups(volumes []Volume) {
	var all jobs
	var places []int
	for i, v := range volumes {
		if v.IsTaken() {
			all, places = append(all, &job{Volume: v, result: &Result{}}), append(places, i)
		}
	}
	all.formGroups()
	for i, j := range all {
		volumes[places[i]] = j.Volume
	}
}

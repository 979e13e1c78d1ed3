package change

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/quiesce"
)

// StartedAgain is the reason of a workload that LeftStopped returns.
const StartedAgain = "was left stopped by a run that was killed, and is started again"

// A Stop is a workload that another run keeps stopped.
type Stop struct {
	Key    object.Key
	Holder string
}

// Finding is the gap that the workload is left so.
func (s Stop) Finding() report.Finding {
	return report.WorkloadLeftStopped.On(s.Key, "%s was stopped by %s, so it is left as it is", s.Key.Short(), s.Holder).
		Remedyf("finish or roll back that run; to go on regardless, remove its %s annotation", quiesce.Annotation)
}

// stopsAmong returns the objects that a holder other than self has stopped.
func stopsAmong(live []*object.Object, self string) (stops []Stop, err error) {
	for _, o := range live {
		holder, err := quiesce.HolderOf(o)
		if err != nil {
			return nil, report.Refuse(err)
		}
		if holder != "" && holder != self {
			stops = append(stops, Stop{o.Key, holder})
		}
	}
	return stops, nil
}

// StopsOfLeaving returns the stopped workloads among the leaving objects and their dependents.
func (c *Change) StopsOfLeaving(self string) ([]Stop, error) {
	var live []*object.Object
	for _, s := range c.Steps {
		if s.Desired == nil && s.Live != nil {
			live = append(append(live, s.Live), s.Dependents...)
		}
	}
	return stopsAmong(live, self)
}

// holdStopped leaves alone the workloads that a migration or a restore has
// stopped, and while there is one, prunes and starts nothing. That could run a
// second copy of the app, run it on a half-written volume, or end the way back.
func (c *Change) holdStopped(departed []*object.Object, self string, allows Allowance) error {
	live := slices.Clone(departed)
	for _, s := range c.Steps {
		if s.Desired != nil && s.Live != nil && s.Err == nil {
			live = append(live, s.Live)
		}
	}
	stops, err := stopsAmong(live, self)
	if err != nil {
		return err
	}
	c.Halted = map[object.Key]bool{}
	for _, stop := range stops {
		c.Findings, c.Halted[stop.Key] = append(c.Findings, stop.Finding()), true
		if !allows(report.WorkloadLeftStopped, stop.Key) {
			c.Stops = append(c.Stops, stop.Finding())
		}
	}
	own := c.LeftStopped(self)
	for _, s := range c.Steps {
		if i := slices.IndexFunc(stops, func(stop Stop) bool { return stop.Key == s.Key }); i >= 0 {
			callOff(s, "was stopped by "+stops[i].Holder)
		} else if s.Action == report.Unchanged && slices.Contains(own, s.Key) {
			s.Reason = StartedAgain
		}
	}
	if len(c.Stops) == 0 || c.role != inventory.Declared {
		return nil
	}
	why := c.Stops[0].Key.Short() + " is stopped"
	c.HoldPrune(why)
	for _, s := range c.Steps {
		// A claim may be missing because that run is about to put another in its place.
		if s.Writes() && s.Err == nil && (s.Workload || quiesce.Stoppable(s.Resource) || s.Key.Is(object.PersistentVolumeClaim)) {
			callOff(s, "must wait while "+why)
			c.Halted[s.Key] = true
		}
	}
	return nil
}

// LeftStopped returns the declared workloads that a killed run of the app itself had stopped.
func (c *Change) LeftStopped(self string) (keys []object.Key) {
	for _, s := range c.Steps {
		if s.Desired == nil || s.Live == nil {
			continue
		}
		if holder, _ := quiesce.HolderOf(s.Live); holder == self {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

package take

import (
	"slices"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/report"
)

// retakes starts over the jobs for which another attempt can do better. Their
// siblings start over with them, so that all are watched together, and their hooks run again.
func retakes(all jobs, options Options) (again jobs) {
	for _, j := range all {
		if j.fallBack(options) {
			again = append(again, j)
		}
	}
	for _, siblings := range all.siblings() {
		isAgain := func(j *job) bool { return slices.Contains(again, j) }
		if siblings.some(isAgain) || needsComparing(siblings) {
			again = append(again, siblings.where(func(j *job) bool { return j.isStored() && !isAgain(j) })...)
		}
	}
	for _, j := range again {
		j.snapshot, j.snapshotFailed, j.seen = nil, false, observation{}
		*j.result = Result{Key: j.Key, Reason: j.Reason, Record: capture.Record{Method: j.Method}, Findings: slices.Clone(j.fallbacks)}
	}
	return again
}

// fallBack turns a job whose snapshot failed, and was not required, into a live copy.
func (j *job) fallBack(options Options) bool {
	if _, out := j.opted(options); !j.snapshotFailed || options.onlySnapshots() || out != "" || j.exclusive {
		return false
	}
	j.Method, j.Reason = capture.Live, "its snapshot failed"
	j.fallbacks = append(j.fallbacks,
		report.SnapshotNotTaken.On(j.Key, "%s is copied live, since its snapshot failed: %v", j.Key.Short(), j.result.Err))
	return true
}

// needsComparing reports whether siblings may be out of step only because one snapshot
// cannot tell growth from rewriting. A second can, by the mark of the first.
func needsComparing(siblings jobs) bool {
	unproven := func(j *job) bool { return j.isUnproven() && j.baseline != nil && !j.seen.compared }
	dumped := func(j *job) bool { return len(j.seen.dumps) > 0 }
	return siblings.changedBeside(isOneDatabase).some(unproven) && !siblings.some(dumped)
}

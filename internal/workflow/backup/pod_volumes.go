package backup

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/volumes/usage"
)

// podVolumes gathers, from the objects that stream by, the pods and workloads
// that keep data outside claims.
type podVolumes struct {
	mu      sync.Mutex
	runners map[object.Key]runner
}

// runner is a pod or a workload.
type runner struct {
	// owner is the object that controls it, or zero.
	owner     object.Key
	hostPaths []usage.HostPath
	emptyDirs []string
	// allowed is the pod's or the template's list of accepted codes.
	allowed string
	hasPods bool
}

func (p *podVolumes) note(o *object.Object) {
	if !bytes.Contains(o.Raw, []byte(`"hostPath"`)) && !bytes.Contains(o.Raw, []byte(usage.OptInAnnotation)) {
		return
	}
	pod := usage.Of(o)
	// A Deployment's old ReplicaSets tell of the past.
	if pod == nil || rewrite.NotRestored(o, platform.Builtin()) != "" || o.Key.Is(object.ReplicaSet) && pod.Owner.Is(object.Deployment) {
		return
	}
	found := runner{
		owner: pod.Owner, hostPaths: pod.DataHostPaths(), emptyDirs: pod.OptedInEmptyDirs(),
		allowed: pod.Annotations[report.AllowAnnotation],
		hasPods: o.Get("status.readyReplicas").Int()+o.Get("status.numberReady").Int()+o.Get("status.ready").Int() > 0,
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.runners == nil {
		p.runners = map[object.Key]runner{}
	}
	p.runners[o.Key] = found
}

// workloadOf returns the object under which a runner is reported.
func (p *podVolumes) workloadOf(key object.Key) object.Key {
	if owner := p.runners[key].owner; key.Is(object.Pod) && owner != (object.Key{}) {
		key = owner
	}
	if owner := p.runners[key].owner; owner.Is(object.CronJob) {
		return owner
	}
	return key
}

// account records what the backup will lack, once for each workload.
func (p *podVolumes) account(rep *report.Report, objectsOnly bool) {
	members := map[object.Key][]object.Key{}
	for _, key := range slices.SortedFunc(maps.Keys(p.runners), object.Key.Compare) {
		workload := p.workloadOf(key)
		p.allowForEmptyDirs(rep, key, workload)
		members[workload] = append(members[workload], key)
	}
	for _, workload := range slices.SortedFunc(maps.Keys(members), object.Key.Compare) {
		record := func(f report.Finding, chosen bool) {
			if chosen || slices.ContainsFunc(members[workload], func(key object.Key) bool { return p.allows(rep, f.Code, key) }) {
				f = f.AsNote()
			}
			rep.Record(f)
		}
		written, optedOut := p.hostPathsOf(members[workload])
		if len(optedOut) > 0 {
			record(report.HostPathLeftOut.On(workload, "%s opts out its hostPath %s", workload.Short(), report.Some(optedOut, 3)), true)
		}
		if len(written) > 0 {
			record(report.HostPathLeftOut.On(workload, "%s can write to the hostPath %s, whose files are not in the backup",
				workload.Short(), report.Some(written, 3)).
				Remedyf("move that data into a PersistentVolumeClaim, or annotate it with %s=%s",
					report.AllowAnnotation, report.HostPathLeftOut), objectsOnly)
		}
		own := p.runners[workload]
		if own.hasPods && len(own.emptyDirs) > 0 &&
			!slices.ContainsFunc(members[workload], func(key object.Key) bool { return key.Is(object.Pod) }) {
			record(report.OptInUnmet.On(workload, "%s opts in the emptyDir %s, and its pods are not selected",
				workload.Short(), report.Some(own.emptyDirs, 3)).
				Remedyf("include pods in the backup"), objectsOnly)
		}
	}
}

func (p *podVolumes) allows(rep *report.Report, code report.Code, key object.Key) bool {
	codes, _ := report.ParseCodes(p.runners[key].allowed) // The pod's own annotation is checked with all others.
	return slices.Contains(codes, code) || rep.Allows(code, key)
}

// hostPathsOf takes a volume as opted out if the template or any of the pods says so.
func (p *podVolumes) hostPathsOf(members []object.Key) (written, optedOut []string) {
	out := map[string]bool{}
	for _, key := range members {
		for _, h := range p.runners[key].hostPaths {
			name := fmt.Sprintf("%s (volume %s)", h.Path, h.Volume)
			out[name] = out[name] || h.OptedOut
		}
	}
	for _, name := range slices.Sorted(maps.Keys(out)) {
		if out[name] {
			optedOut = append(optedOut, name)
		} else {
			written = append(written, name)
		}
	}
	return written, optedOut
}

// allowForEmptyDirs extends what is accepted for a pod or its workload to the pod's emptyDir volumes.
func (p *podVolumes) allowForEmptyDirs(rep *report.Report, pod, workload object.Key) {
	for _, name := range p.runners[pod].emptyDirs {
		rep.AllowAsFor(object.EmptyDirKey(pod, name), pod, workload)
	}
}

package change

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/compat/gitops"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/cascade"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/objects/quiesce"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
)

// A review looks over a plan for what only a sync has reason to hold.
type review struct {
	spec     *v1alpha1.SyncSpec
	req      Request
	set      declared.Set
	steps    []*plan.Step
	evidence evidence
	allows   Allowance
}

// savesData reports whether the undo backup is to hold the data of deleted claims.
func (r review) savesData() bool { return r.spec.PruneVolumes && !r.spec.NoUndo }

// A hold is why a step is called off. An expected one needs no warning.
type hold struct {
	reason   string
	expected bool
}

// A verdict is the outcome of a review.
type verdict struct {
	holds map[object.Key]hold
	// oneByOne are the objects whose dependents davit must delete itself.
	oneByOne map[object.Key]bool
	// busy are the deleted claims whose pods can be stopped for the copy.
	busy     []object.Key
	findings report.Findings
}

// takers gives, for each object that a plan deletes, the step that does.
type takers map[object.Key]*plan.Step

func (r review) judge() verdict {
	v := verdict{holds: map[object.Key]hold{}, oneByOne: map[object.Key]bool{}}
	if r.req.Role == inventory.Variant {
		return v // A variant is itself a copy.
	}
	taken := takers{}
	for _, s := range r.steps {
		for _, key := range s.Takes() {
			taken[key] = s
		}
	}
	for _, s := range r.steps {
		if s.Err != nil || !s.Writes() || len(s.Takes()) == 0 {
			continue
		}
		if h := r.objection(s, taken); h.reason != "" {
			v.holds[s.Key] = h
			continue
		}
		method := r.method(s)
		risk, busy := r.unsavedData(s, taken)
		if risk == "" && method == cascade.None {
			risk = cascade.Unsaved(s)
		}
		if risk != "" {
			v.findings = append(v.findings, cascade.NotSaved(s, risk))
			if !r.allows(report.DataNotSaved, s.Key) {
				v.holds[s.Key] = hold{"no undo backup can hold " + risk, true}
				continue
			}
		}
		v.oneByOne[s.Key] = method == cascade.OneByOne
		v.busy = append(v.busy, busy...)
	}
	return v
}

// method says how a step is to reach its object's dependents. The user's word leaves all of them to the garbage
// collector, and so does a hook's policy where there is no other way to end its pods.
func (r review) method(s *plan.Step) cascade.Method {
	if r.spec.NoUndo {
		return cascade.Collector
	}
	method := cascade.Choose(s, r.evidence.undeletable)
	switch {
	case method == cascade.OneByOne && r.allows(report.DataNotSaved, s.Key),
		method == cascade.None && r.req.Role == inventory.Hook && hook.RunsToEnd(s.Key):
		return cascade.Collector
	}
	return method
}

// objection returns why an object must not be deleted: its marks, or the pods that use it.
func (r review) objection(s *plan.Step, taken takers) (h hold) {
	if s.Action != report.Delete {
		return hold{}
	}
	way, ofHook := gitops.Prune, r.req.Role == inventory.Hook
	if r.req.WholeApp {
		way = gitops.Delete
	}
	if mark := gitops.KeptBy(s.Live, way); mark != "" && !ofHook {
		return hold{"it is marked " + mark, true}
	}
	for _, key := range withdrawnBy(s) {
		what := "it"
		if key != s.Key {
			what = "its " + key.Short()
		}
		for _, pod := range r.evidence.users[key] {
			switch {
			case taken[pod.Key] != nil:
			case !r.willLetGo(pod, key):
				return hold{pod.Key.Short() + " still uses " + what, ofHook}
			case !r.req.AfterRollout:
				h = hold{pod.Key.Short() + " uses " + what + " until its rollout has ended; a later prune deletes it", true}
			}
		}
	}
	return h
}

// withdrawnBy returns what pods lose by a deletion.
func withdrawnBy(s *plan.Step) []object.Key {
	if declared.IsShared(s.Key) {
		return []object.Key{s.Key} // Its contents have steps of their own, or hold it.
	}
	keys := s.Takes()
	// The plan leaves this Secret out, since no backup needs it.
	if name := s.Live.Get("spec.writeConnectionSecretToRef.name").Str; name != "" && s.Key.Is(object.ManagedResourceClaim) {
		keys = append(keys, cluster.Secrets.Key(s.Key.Namespace, name))
	}
	return keys
}

// willLetGo reports whether a pod's workload is declared without the object, so
// that the pod's use of it ends with the rollout.
func (r review) willLetGo(pod *object.Object, key object.Key) bool {
	for _, s := range r.steps {
		if s.Workload && s.Desired != nil && pod.Key.Is(object.Pod) && selects(s.Desired.Object, pod) {
			return !slices.ContainsFunc(usedBy(r.set, s.Desired.Object), func(used relation.Reference) bool { return used.Matches(key) })
		}
	}
	return false
}

func selects(workload, pod *object.Object) bool {
	var written metav1.LabelSelector
	if workload.Key.Namespace != pod.Key.Namespace || json.Unmarshal([]byte(workload.Get("spec.selector").Raw), &written) != nil {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	return err == nil && !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
}

// unsavedData names the data that a step would destroy with no full copy. It also returns the claims whose
// pods can be stopped for the copy.
func (r review) unsavedData(s *plan.Step, taken takers) (risk string, busy []object.Key) {
	if !r.savesData() {
		return "", nil
	}
	for _, claim := range (plan.Loss{Deleted: s.Takes()}).Claims() {
		pods := r.evidence.users[claim]
		if i := slices.IndexFunc(pods, func(pod *object.Object) bool { return !r.canEnd(pod, claim, taken[pod.Key]) }); i >= 0 {
			risk = fmt.Sprintf("what %s, which cannot be stopped first, goes on writing to %s", pods[i].Key.Short(), claim.Short())
		} else if s.Desired == nil {
			busy = append(busy, claim)
		}
	}
	if data := r.evidence.unclaimed[s.Key]; data != "" {
		return data, busy
	}
	if s.Action == report.Delete && mayOwnUnlistedClaims(s) {
		return "the data of the claims that it may own, since you may not list claims", busy
	}
	return risk, busy
}

// canEnd reports whether a pod is sure to end, and stay so, before the claim is copied. Taker deletes the pod, or is nil.
func (r review) canEnd(pod *object.Object, claim object.Key, taker *plan.Step) bool {
	if taker == nil {
		return r.req.AfterRollout && r.willLetGo(pod, claim)
	}
	return taker.Desired == nil && (cluster.IsBuiltInGroup(taker.Key.Group) || quiesce.Stoppable(taker.Resource))
}

func mayOwnUnlistedClaims(s *plan.Step) bool {
	key := s.Key
	if key.Namespace == "" || key.Is(object.ManagedResourceClaim) || cluster.IsBuiltInGroup(key.Group) && !key.Is(object.StatefulSet) {
		return false
	}
	return slices.ContainsFunc(s.Unlisted, func(r object.Resource) bool { return r.GroupKind() == object.PersistentVolumeClaim })
}

// NeedConsent returns the objects that a change deletes and whose marks want that confirmed.
func (c *Change) NeedConsent(way gitops.Removal) (marked []object.Key) {
	for _, s := range c.Steps {
		if s.Action == report.Delete && s.Err == nil && gitops.NeedsConsent(s.Live, way) {
			marked = append(marked, s.Key)
		}
	}
	return marked
}

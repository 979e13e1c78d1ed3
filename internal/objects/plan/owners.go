package plan

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Owner is an owner reference whose UID is that of Step, once that is done.
type Owner struct {
	Reference metav1.OwnerReference
	Step      *Step
}

// ownerStep returns the step of an owner, or else one that only reads it.
func (set *stepSet) ownerStep(reference metav1.OwnerReference, namespace string) *Step {
	resource, served := set.future.Lookup(object.OwnerKind(reference))
	key := object.NewKey(object.OwnerKind(reference), resource.Namespaced || !served, reference.Name, namespace)
	if set.byKey[key] == nil && set.outside[key] == nil {
		set.outside[key] = &Step{Key: key, Resource: resource, Action: report.Unchanged}
	}
	return cmp.Or(set.byKey[key], set.outside[key])
}

// resolveOwners drops each link to an absent owner, for which the garbage collector would
// delete the object. It then finds what an interrupted run left unfinished.
func (set *stepSet) resolveOwners() {
	for _, s := range set.writes {
		s.Owners = slices.DeleteFunc(s.Owners, func(owner Owner) bool {
			absent := owner.Step.Desired == nil && (owner.Step.Live == nil || owner.Step.Live.Terminating || owner.Step.Action == report.Delete)
			if absent && s.Writes() {
				s.Record(s.lostOwner(owner.Step.Key))
			}
			return absent
		})
		if s.Action == report.Unchanged && s.Err == nil && s.Desired.Merge == nil {
			s.findUnfinished()
		}
	}
}

func (s *Step) lostOwner(owner object.Key) report.Finding {
	f := s.Finding(report.OwnerLost, "loses its link to its owner %s, which is neither restored nor in the cluster", owner.Short())
	if slices.Contains(s.Desired.SkippedOwners, owner) {
		return f.AsNote()
	}
	return f.Remedyf("restore the owner with it")
}

func (s *Step) findUnfinished() {
	switch {
	case s.lacksStatus():
		s.set(report.Update, "lacks its status")
	case slices.ContainsFunc(s.Owners, s.lacksOwner):
		s.set(report.Update, "lacks the link to its owner")
	case s.lacksManagers():
		s.set(report.Update, "lacks its field managers")
	}
}

// WritesStatus reports whether the step puts the desired status in place, by a request of its own.
func (s *Step) WritesStatus() bool { return s.RevertsStatus || s.lacksStatus() }

// lacksStatus reports whether there is a status to restore that would overwrite none.
func (s *Step) lacksStatus() bool {
	isNew := s.Live == nil || s.Action == report.Replace
	switch {
	case s.Desired.Status == nil:
		return false
	case !s.Resource.Has("status"):
		return !isNew && !s.Live.Get("status").Exists() // A new object is created with it.
	}
	return isNew || !slices.ContainsFunc(s.Live.Managers(), func(m object.Manager) bool { return m.Subresource == "status" })
}

func (s *Step) lacksOwner(owner Owner) bool {
	if other := s.Live.Controller(); other != nil && other.Name != owner.Reference.Name {
		return false // Another controller has adopted it.
	}
	return owner.Step.Action == report.Create || owner.Step.Action == report.Replace ||
		!slices.ContainsFunc(s.Live.Owners, func(have metav1.OwnerReference) bool { return have.UID == owner.Step.UID })
}

func (s *Step) lacksManagers() bool {
	isOriginal := func(m object.Manager) bool {
		return !m.IsController() && (m.Name != cluster.FieldManager || m.Operation != metav1.ManagedFieldsOperationUpdate)
	}
	_, second := s.Desired.Writer()
	return second && slices.ContainsFunc(s.Desired.Managers, isOriginal) && !slices.ContainsFunc(s.Live.Managers(), isOriginal)
}

// Writer returns the field manager to write the object as. One manager that
// made plain updates is restored by taking its name; for any other history,
// second says that another request must put the managers back.
func (d *Desired) Writer() (name string, second bool) {
	users := slices.DeleteFunc(slices.Clone(d.Managers), object.Manager.IsController)
	if len(users) == 1 && users[0].Operation == metav1.ManagedFieldsOperationUpdate {
		return users[0].Name, false
	}
	return cluster.FieldManager, len(users) > 0
}

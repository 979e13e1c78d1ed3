package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/platform"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
)

// ErrChanged stops a step that would destroy what the plan never saw, and so no undo backup holds.
var ErrChanged = errors.New("after the plan was made")

var errAppeared = fmt.Errorf("someone created it %w", ErrChanged)

// Preview asks the server what a step's write would make of its object.
type Preview func() (*object.Object, error)

// CheckUpdate returns ErrChanged if a step's write would overwrite something
// that was put into current after the plan. Changes to other fields do not matter.
func (p *Plan) CheckUpdate(s *Step, current *object.Object, preview Preview) error {
	if s.Action != report.Update || current.UID != s.Live.UID {
		return checkNewcomer(s, current, preview)
	}
	changed, err := p.changedSince(s, current)
	if err != nil || len(changed) == 0 {
		return err
	}
	proposed, err := preview()
	if err != nil {
		return err
	}
	written, err := changesIn(current, proposed)
	if err != nil {
		return err
	}
	return changedError(slices.DeleteFunc(changed, func(path string) bool {
		return !slices.ContainsFunc(written, func(other string) bool { return overlap(path, other) })
	}))
}

// CheckDeletion returns ErrChanged if current is no longer as the plan saw it.
func (p *Plan) CheckDeletion(s *Step, current *object.Object) error {
	changed, err := p.changedSince(s, current)
	if err != nil {
		return err
	}
	return changedError(changed)
}

// checkContents returns ErrChanged if a Namespace or a CRD holds something that it did not when its deletion was planned.
func (s *Step) checkContents(around *surroundings, platforms *platform.Table) error {
	contents, err := around.contentsOf(s.Live)
	if err != nil {
		return fmt.Errorf("what it holds cannot all be listed: %w", err)
	}
	planned := map[types.UID]bool{}
	for _, o := range s.contents {
		planned[o.UID] = true
	}
	for _, o := range contents {
		derived := isIncidental(o, platforms) || len(o.Owners) > 0 || rewrite.NotRestored(o, platforms) != ""
		if !planned[o.UID] && !derived {
			return fmt.Errorf("someone created %s in it %w", o.Key.Short(), ErrChanged)
		}
	}
	return nil
}

func checkNewcomer(s *Step, current *object.Object, preview Preview) error {
	if s.setOff(current) {
		return nil
	}
	proposed, err := preview()
	if err == nil && !onlyAdds(current, proposed) {
		return errAppeared
	}
	return err
}

// setOff reports whether a controller made the object because of this very
// run: in place of the one that it deleted, or for an owner that it created.
func (s *Step) setOff(newcomer *object.Object) bool {
	controller := newcomer.Controller()
	return controller != nil && (s.Action == report.Replace || slices.ContainsFunc(s.Owners, func(owner Owner) bool {
		return owner.Step.Live == nil && owner.Reference.Name == controller.Name && owner.Reference.Kind == controller.Kind
	}))
}

func lacksMarks(live, desired *object.Object) bool {
	for name, value := range desired.Annotations() {
		if strings.HasPrefix(name, rewrite.RestoreAnnotationPrefix) && live.Annotation(name) != value {
			return true
		}
	}
	return false
}

// onlyAdds reports whether the server's proposal, which may be nil, keeps all that current has.
func onlyAdds(current, proposed *object.Object) bool {
	if proposed == nil {
		return false
	}
	before, errBefore := withoutBookkeeping(current)
	after, errAfter := withoutBookkeeping(proposed)
	return errBefore == nil && errAfter == nil && object.Contains(after.Object, before.Object)
}

// changedSince leaves out status, the work of Kubernetes' controllers, and davit's own marks and stops.
func (p *Plan) changedSince(s *Step, current *object.Object) (_ []string, err error) {
	sides := []*object.Object{s.Live, current}
	for i, side := range sides {
		if sides[i], err = p.comparer().running(side); err != nil {
			return nil, err
		}
	}
	planned, now, err := rewrite.Comparable(sides[0], sides[1], p.Platforms)
	if err != nil {
		return nil, err
	}
	return object.ChangedFields(planned, now), nil
}

func changedError(paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	return fmt.Errorf("someone changed its %s %w", report.Some(paths, 3), ErrChanged)
}

func overlap(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}

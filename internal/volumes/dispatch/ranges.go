package dispatch

import (
	"fmt"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/capture"
)

// OpenShift gives each namespace ranges of IDs, and runs its pods as the first of each.
const (
	uidRangeAnnotation   = "openshift.io/sa.scc.uid-range"
	groupRangeAnnotation = "openshift.io/sa.scc.supplemental-groups"
	// firstAssignedID is where the block begins from which it takes them. No image's own user is that high.
	firstAssignedID = 1_000_000_000
	lastAssignedID  = 1_999_999_999
)

type idRange struct{ first, last int64 }

type idRanges []idRange

func (all idRanges) has(id int64) bool {
	return slices.ContainsFunc(all, func(r idRange) bool { return r.first <= id && id <= r.last })
}

// isForeign reports whether an ID was assigned to another namespace, so that the app has another one here.
func (all idRanges) isForeign(id int64) bool {
	return len(all) > 0 && firstAssignedID <= id && id <= lastAssignedID && !all.has(id)
}

// ranges reads a list of "first/count" or "first-last".
func (s *Site) ranges(annotation string) (ranges idRanges) {
	for text := range strings.SplitSeq(s.namespace.Annotations[annotation], ",") {
		var first, n int64
		if _, err := fmt.Sscanf(text, "%d/%d", &first, &n); err == nil {
			ranges = append(ranges, idRange{first, first + n - 1})
		} else if _, err := fmt.Sscanf(text, "%d-%d", &first, &n); err == nil {
			ranges = append(ranges, idRange{first, n})
		}
	}
	return ranges
}

func (s *Site) users() idRanges { return s.ranges(uidRangeAnnotation) }

func (s *Site) groups() idRanges {
	if ranges := s.ranges(groupRangeAnnotation); len(ranges) > 0 {
		return ranges
	}
	return s.users()
}

// ReassignsUser reports whether files of this user belong to an app that runs as the namespace's own user here.
func (s *Site) ReassignsUser(user int64) bool { return s.users().isForeign(user) }

// fitRanges gives a writer the IDs that its app will have in this namespace.
func (s *Site) fitRanges(id capture.Identity) capture.Identity {
	users, groups := s.users(), s.groups()
	if len(users) == 0 {
		return id
	}
	if users.isForeign(id.User) || s.confined && !users.has(id.User) {
		id.User = users[0].first
	}
	if id.Group != nil && groups.isForeign(*id.Group) {
		id.Group = &groups[0].first
	}
	id.Groups = slices.DeleteFunc(slices.Clone(id.Groups), groups.isForeign)
	// restricted-v2 admits no fsGroup but the first.
	if s.confined || id.FSGroup == nil && users.has(id.User) || id.FSGroup != nil && groups.isForeign(*id.FSGroup) {
		id.FSGroup = &groups[0].first
	}
	return id
}

func (s *Site) checkRange(what string, id int64, annotation string) error {
	ranges := s.ranges(annotation)
	if len(ranges) == 0 || ranges.has(id) {
		return nil
	}
	return fmt.Errorf("%s %d is outside the range %s of namespace %s; choose one from %d to %d",
		what, id, s.namespace.Annotations[annotation], s.namespace.Name, ranges[0].first, ranges[0].last)
}

func (s *Site) defaultUser() int64 {
	if users := s.users(); len(users) > 0 && users[0].first > 0 {
		return users[0].first
	}
	return nobody
}

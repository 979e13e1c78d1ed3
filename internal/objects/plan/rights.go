package plan

import (
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Right is a verb on a resource, in a namespace or cluster-wide.
type Right struct {
	Verb, Group, Resource, Subresource string
	Namespace                          string
}

func (r Right) String() string {
	name := object.Resource{Group: r.Group, Plural: r.Resource}.Name()
	if r.Subresource != "" {
		name += "/" + r.Subresource
	}
	return r.Verb + " " + name
}

func rightsFor(s *Step, method Method) []Right {
	right := func(verb, subresource string) Right {
		return Right{verb, s.Resource.Group, s.Resource.Plural, subresource, s.Key.Namespace}
	}
	var rights []Right
	if s.destroys() {
		rights = append(rights, right("delete", ""))
	}
	if s.Action == report.Create || s.Action == report.Replace {
		rights = append(rights, right("create", ""))
	}
	if s.Action == report.Update || s.Action != report.Delete && (method == ServerSideApply || s.Desired.Prelude != nil || s.Desired.Stopped != nil) {
		rights = append(rights, right("patch", ""))
	}
	if s.Action == report.Update && s.Desired.Policy == Overwrite {
		rights = append(rights, right("update", ""))
	}
	if s.Desired != nil && s.WritesStatus() && s.Resource.Has("status") {
		rights = append(rights, right("patch", "status"))
	}
	return rights
}

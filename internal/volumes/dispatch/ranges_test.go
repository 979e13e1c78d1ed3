package dispatch

import (
	"testing"

	"davit.dev/davit/internal/model/capture"
)

func TestFilesFollowTheirAppIntoAnotherRange(t *testing.T) {
	t.Parallel()
	const old, here = 1000010000, 1000020000
	assigned := func(id int64) capture.Record {
		return capture.Record{Identity: capture.Identity{User: id, FSGroup: &id}, Owners: capture.Owners{Users: []int64{id, 0}, Groups: []int64{id}}}
	}
	fixed := capture.Record{Identity: capture.Identity{User: 999, FSGroup: new(int64(999))}}
	owned := func(reader int64, owners ...int64) capture.Record {
		return capture.Record{Identity: capture.Identity{User: reader}, Owners: capture.Owners{Users: owners}}
	}
	for name, test := range map[string]struct {
		record       capture.Record
		plain, admin bool
		settings     Settings
		want         string
		reassigned   bool
	}{
		"a project's admin":     {record: assigned(old), want: "user 1000020000 in groups 1000020000", reassigned: true},
		"a cluster's admin":     {record: assigned(old), admin: true, want: "user 1000020000 in groups 1000020000", reassigned: true},
		"root read them":        {record: capture.Record{Owners: assigned(old).Owners}, admin: true, want: "user 1000020000 in groups 1000020000", reassigned: true},
		"a chosen user":         {record: assigned(old), settings: Settings{MoverRunAsUser: new(int64(here + 1))}, want: "user 1000020001 in groups 1000020000", reassigned: true},
		"the same range":        {record: assigned(here), admin: true, want: "root"},
		"no range":              {record: assigned(old), plain: true, want: "user 1000010000 in groups 1000010000"},
		"an image's own user":   {record: fixed, admin: true, want: "user 999 in groups 999"},
		"one stray file":        {record: owned(999, 999, old), admin: true, want: "root"},
		"a stray, read by root": {record: owned(0, 999, old), admin: true, want: "root"},
		"a stray, and no root":  {record: owned(999, 999, old), want: "user 1000020000 in groups 1000020000"},
		"a sidecar's files":     {record: owned(old, old, 999), admin: true, want: "user 1000020000 in groups 1000020000"},
		"which is not allowed":  {record: fixed, want: "user 1000020000 in groups 1000020000"},
	} {
		s := siteWith(t, "", test.settings)
		if s.admitsRoot, s.confined = test.admin, !test.admin && !test.plain; !test.plain {
			s.namespace.Annotations = map[string]string{uidRangeAnnotation: "1000020000/10000"}
		}
		job, err := s.planFill(Target{Name: "data", Root: someData, Record: test.record}, nil)
		if err != nil || job.identity.String() != test.want || job.reassigned != test.reassigned {
			t.Errorf("%s: filled as %s, reassigned %t, %v", name, job.identity, job.reassigned, err)
		}
	}
}

package copier

import (
	"slices"
	"testing"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/rsync"
)

func runningAs(users ...int64) (app dispatch.AppUsers) {
	for _, user := range users {
		app.Users = append(app.Users, capture.Identity{User: user})
	}
	return app
}

func TestOwnersThatACopyLosesAndTheAppNeeds(t *testing.T) {
	mixed := rsync.Owners{999: 50, 1001: 5, 0: 1}
	for name, c := range map[string]struct {
		ownership
		lost, needed []uint32
	}{
		"all are the app's":          {ownership{owners: rsync.Owners{999: 5}, writer: 999, app: runningAs(999)}, nil, nil},
		"root keeps them all":        {ownership{owners: mixed, app: runningAs(999, 1001)}, nil, nil},
		"a stranger's files":         {ownership{owners: mixed, writer: 999, app: runningAs(999)}, []uint32{1001, 0}, nil},
		"a second user of the app":   {ownership{owners: mixed, writer: 999, app: runningAs(999, 1001)}, []uint32{1001, 0}, []uint32{1001}},
		"an app that cannot be told": {ownership{owners: mixed, writer: 999, app: dispatch.AppUsers{Unknown: true}}, []uint32{1001, 0}, []uint32{1001}},
		"root, or no pod":            {ownership{owners: mixed, writer: 999}, []uint32{1001, 0}, nil},
		"the user chose the owner":   {ownership{owners: mixed, writer: 7, app: runningAs(999), chosen: true}, []uint32{999, 1001, 0}, nil},
		"the fsGroup opens them":     {ownership{owners: mixed, writer: 999, app: runningAs(999, 1001), groupOpens: true}, []uint32{1001, 0}, nil},
	} {
		if lost, needed := c.judge(); !slices.Equal(lost, c.lost) || !slices.Equal(needed, c.needed) {
			t.Errorf("%s: lost %v and needed %v, want %v and %v", name, lost, needed, c.lost, c.needed)
		}
	}
}

func TestTheFilesChooseTheirReader(t *testing.T) {
	for name, c := range map[string]struct {
		owners rsync.Owners
		app    dispatch.AppUsers
		want   int64
	}{
		"the owner of most, but not root": {rsync.Owners{0: 9, 70: 3, 71: 1}, runningAs(), 70},
		"one of the app's users":          {rsync.Owners{70: 3, 71: 1}, runningAs(72, 71), 71},
		"only root's files":               {rsync.Owners{0: 9}, runningAs(), 65532},
	} {
		if got := readerOf(c.owners, c.app.Users, capture.Identity{User: 65532}); got.User != c.want {
			t.Errorf("%s: got user %d, want %d", name, got.User, c.want)
		}
	}
}

func TestWhoTheMoversRunAs(t *testing.T) {
	const fallback = 65532
	for name, c := range map[string]struct {
		user      int64
		app       dispatch.AppUsers
		chosen    *int64
		want      int64
		asksFiles bool
	}{
		"the spec names one":  {1000, dispatch.AppUsers{Declared: true}, nil, 1000, false},
		"root movers":         {0, runningAs(70), nil, 0, false},
		"the user names one":  {7, runningAs(70), new(int64(7)), 7, false},
		"one user's process":  {fallback, runningAs(70), nil, 70, false},
		"several users":       {fallback, runningAs(70, 71), nil, 70, true},
		"root, or no process": {fallback, runningAs(), nil, fallback, true},
	} {
		got, asks := learnUser(capture.Identity{User: c.user}, c.app, dispatch.Settings{MoverRunAsUser: c.chosen})
		if got.User != c.want || asks != c.asksFiles {
			t.Errorf("%s: got user %d, and the files are asked: %t", name, got.User, asks)
		}
	}
}

func TestFilesFollowOnlyAnAppThatGetsAnotherUser(t *testing.T) {
	const assigned = 1000650000
	for app, want := range map[int64][]uint32{999: {999, assigned}, assigned: {999}} {
		kept := ownersToKeep(rsync.Owners{999: 50, assigned: 1}, app, func(user int64) bool { return user == assigned })
		if got := kept.ByCount(); !slices.Equal(got, want) {
			t.Errorf("an app of user %d must keep %v", app, got)
		}
	}
}

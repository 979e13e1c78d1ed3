package model

import (
	"slices"
	"strings"
	"testing"
)

// database is a volume with one file, whose pages have its last write.
func database(file string, journal ...Write) Volume {
	return Volume{Files: map[string]string{"file": file}, Journal: journal, Pages: slices.Repeat(journal[len(journal)-1:], Pages)}
}

func paged(v Volume, pages ...Write) Volume {
	v.Pages = pages
	return v
}

func app(secret string, v Volume) Site {
	return Site{Objects: map[string]string{Workload: "v0", "secret/a": secret}, Volumes: map[string]Volume{Database: v}}
}

func stored(name string, content Site) Backup {
	return Backup{Name: name, Undo: strings.HasPrefix(name, "undo"), Complete: true, Content: content, Readable: content}
}

var (
	monday  = app("old", database("old", 1))
	tuesday = app("new", database("new", 1, 2))
)

// start has Tuesday's app running, and Monday's in a backup.
func start() State {
	return State{
		Namespace: "shop", Contexts: [2]string{"c1", "c2"},
		Sites: [2]Site{tuesday, NewSite()}, Running: [2]bool{true, false}, Backups: []Backup{stored("monday", monday)},
	}
}

// An outcome changes what was there at the start.
type outcome func(*State)

func running(site Site) outcome { return func(s *State) { s.Sites[Source] = site } }
func added(b Backup) outcome    { return func(s *State) { s.Backups = append(s.Backups, b) } }
func stopped(s *State)          { s.Running[Source] = false }
func emptied(s *State)          { s.Backups = nil }

func moved(left, arrived Site) outcome {
	return func(s *State) { s.Sites, s.Running = [2]Site{left, arrived}, [2]bool{false, true} }
}

func TestTheOracleTellsKeptPromisesFromBrokenOnes(t *testing.T) {
	r := Rand(1, 1, 1)
	restoring, backingUp, cutting := restore()(r, start()), backup(r, start()), cutover(r, start())
	undone, busy := added(stored("undo", tuesday)), Writes{3: true, 4: true}
	written := app("new", database("new", 1, 2, 3, 4))
	copyOf := func(v Volume) []outcome { return []outcome{running(written), added(stored("b", app("new", v)))} }
	for name, test := range map[string]struct {
		run    Run
		writes Writes
		now    []outcome
		// broken is a phrase of the error, if there must be one.
		broken string
	}{
		"a restore with its undo": {run: Run{Command: restoring}, now: []outcome{running(monday), undone}},
		"a restore with no undo":  {run: Run{Command: restoring}, now: []outcome{running(monday)}, broken: "gone from both"},
		"an undo that lacks the last write": {
			run: Run{Command: restoring}, writes: Writes{3: true}, now: []outcome{running(monday), undone}, broken: "[write 3]",
		},
		"an undo that lacks a write in doubt": {run: Run{Command: restoring}, writes: Writes{3: false}, now: []outcome{running(monday), undone}},
		"an undo that cannot be read": {
			run:    Run{Command: restoring},
			now:    []outcome{running(monday), added(Backup{Name: "undo", Undo: true, Content: tuesday})},
			broken: "gone from both",
		},
		"a restore that leaves an object": {
			run: Run{Command: restoring}, now: []outcome{running(app("new", database("old", 1))), undone}, broken: "secret/a is new, not old",
		},
		"a restore that leaves a journal": {
			run: Run{Command: restoring}, now: []outcome{running(app("old", database("old", 1, 2))), undone}, broken: "the journal",
		},
		"a restore that leaves the app stopped": {run: Run{Command: restoring}, now: []outcome{running(monday), undone, stopped}, broken: "runs"},
		"a kill half way":                       {run: Run{Command: restoring, Exit: Killed}, now: []outcome{running(NewSite()), undone, stopped}},
		"a refusal":                             {run: Run{Command: restoring, Exit: Refused}, writes: busy, now: []outcome{running(written)}},
		"a refusal that has stopped the app":    {run: Run{Command: restoring, Exit: Refused}, now: []outcome{stopped}, broken: "exit 2"},
		"a change by a run that was overtaken": {
			run: Run{Command: restoring, Exit: Failed, Overtaken: true}, now: []outcome{stopped}, broken: "lost its lease",
		},

		"a backup between two writes":      {run: Run{Command: backingUp}, writes: busy, now: copyOf(database("new", 1, 2, 3))},
		"a backup within a write":          {run: Run{Command: backingUp}, writes: busy, now: copyOf(paged(database("new", 1, 2, 3), 3, 3, 2, 2))},
		"a backup whose journal has grown": {run: Run{Command: backingUp}, writes: busy, now: copyOf(paged(database("new", 1, 2, 3, 4), 2, 2, 2, 2))},
		"a backup of two instants": {
			run: Run{Command: backingUp}, writes: busy, now: copyOf(paged(database("new", 1, 2, 3, 4), 3, 3, 4, 4)), broken: "torn",
		},
		"a backup whose journal is behind": {
			run: Run{Command: backingUp}, writes: busy, now: copyOf(paged(database("new", 1, 2), 3, 3, 3, 3)), broken: "torn",
		},
		"a backup with an old file":     {run: Run{Command: backingUp}, writes: busy, now: copyOf(database("old", 1, 2)), broken: "db/file is old"},
		"a backup that is not there":    {run: Run{Command: backingUp}, broken: "0 new ones"},
		"a backup that has failed, yet": {run: Run{Command: backingUp, Exit: Failed}, now: []outcome{added(stored("b", tuesday))}, broken: "1 new ones"},

		"a deletion":             {run: Run{Command: deleteByName([]string{"monday"})}, now: []outcome{emptied}},
		"a deletion that is not": {run: Run{Command: deleteByName([]string{"monday"})}, broken: "after its deletion"},
		"a gc that deletes":      {run: Run{Command: collect()}, now: []outcome{emptied}, broken: "monday is gone"},
		"a gc that drops a chunk": {
			run: Run{Command: collect()}, now: []outcome{func(s *State) { s.Backups[0].Readable = tuesday }}, broken: "read whole",
		},

		"a cutover": {run: Run{Command: cutting}, writes: busy, now: []outcome{moved(written, written)}},
		"a cutover that leaves writes behind": {
			run: Run{Command: cutting}, writes: busy, now: []outcome{moved(written, tuesday)}, broken: "lacks acknowledged writes",
		},
		"a cutover that misses a page": {
			run: Run{Command: cutting}, writes: busy, broken: "torn",
			now: []outcome{moved(written, app("new", paged(database("new", 1, 2, 3, 4), 4, 4, 4, 3)))},
		},
		"a cutover after which both run": {
			run: Run{Command: cutting}, now: []outcome{moved(tuesday, tuesday), func(s *State) { s.Running[Source] = true }}, broken: "runs",
		},
		"a refused cutover that has measured a claim": {
			run: Run{Command: cutting, Exit: Refused}, now: []outcome{func(s *State) { s.Sites[Destination].Volumes[Database] = Volume{} }},
		},
		"a refused cutover that has copied": {
			run: Run{Command: cutting, Exit: Refused}, broken: "exit 2",
			now: []outcome{func(s *State) { s.Sites[Destination].Volumes[Database] = database("new", 1, 2) }},
		},
	} {
		t.Run(name, func(t *testing.T) {
			now := start()
			for _, change := range test.now {
				change(&now)
			}
			err := Trial{Before: start(), Runs: []Run{test.run}, Writes: test.writes}.Judge(1, start(), now)
			if (err == nil) != (test.broken == "") || err != nil && !strings.Contains(err.Error(), test.broken) {
				t.Errorf("got %v, want %q", err, test.broken)
			}
		})
	}
}

func TestTwoRestoresMustTakeTurns(t *testing.T) {
	before, sunday := start(), app("older", database("older", 9))
	before.Backups = append(before.Backups, stored("sunday", sunday), stored("undo", tuesday))
	first, second := restoreOneOf(Rand(1, 1, 1), before, before.Backups[:1]), restoreOneOf(Rand(1, 1, 1), before, before.Backups[1:2])
	second.Lane = 1
	trial := Trial{Before: before, Runs: []Run{{Command: first}, {Command: second}}}
	for _, test := range []struct {
		site Site
		fine bool
	}{{monday, true}, {sunday, true}, {app("old", database("older", 9)), false}} {
		now := before
		now.Sites[Source] = test.site
		if err := trial.Judge(2, before, now); (err == nil) != test.fine {
			t.Errorf("%v: got %v", test.site, err)
		}
	}
}

func TestOnlyDamageOrABusyAppExcusesAnExitCode(t *testing.T) {
	sound, damaged, r := start(), start(), Rand(1, 1, 1)
	damaged.Backups[0].Damaged = true
	restoring, backingUp, checking := restore()(r, sound), backup(r, sound), check(r, sound)
	for i, test := range []struct {
		run        Run
		state      State
		busy, fine bool
	}{
		{Run{Command: restoring, Exit: Refused, Output: "damaged"}, damaged, false, true},
		{Run{Command: restoring, Exit: Refused, Output: "damaged"}, sound, false, false},
		{Run{Command: restoring, Exit: Failed, Output: "no such file"}, damaged, false, false},
		{Run{Command: checking}, sound, false, true},
		{Run{Command: checking}, damaged, false, false},
		{Run{Command: backingUp, Exit: Incomplete, Output: "backup-damaged"}, damaged, false, false},
		{Run{Command: backingUp, Exit: Incomplete, Output: "volume-torn"}, sound, true, true},
		{Run{Command: backingUp, Exit: Incomplete, Output: "volume-torn"}, sound, false, false},
	} {
		if err := test.run.CheckExit(test.state, test.busy); (err == nil) != test.fine {
			t.Errorf("case %d: got %v", i, err)
		}
	}
}

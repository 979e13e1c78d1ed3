package mover

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"davit.dev/davit/internal/store/repo/repotest"
)

func TestAMarkTellsLogsGrowthAndRewritingApart(t *testing.T) {
	t.Parallel()
	page := strings.Repeat("-", 8192)
	start := files{"table": page, "journal": "1", "app.log": "1", "wal/1.log": "1", "store.log": "\x00", "up/tmp": "1"}
	for name, test := range map[string]struct {
		change func(a app)
		want   ChangeKind
	}{
		"nothing":                    {func(app) {}, Still},
		"a log grows":                {func(a app) { a.append("app.log", "2") }, Added},
		"a log is rotated":           {func(a app) { a.move("app.log", "app.log.1"); a.write("app.log", "2") }, Added},
		"a journal grows":            {func(a app) { a.append("journal", "2") }, Grown},
		"a journal called log grows": {func(a app) { a.append("wal/1.log", "2") }, Grown},
		"a log of records grows":     {func(a app) { a.append("store.log", "2") }, Grown},
		"uploads arrive":             {func(a app) { a.move("up/tmp", "up/1"); a.write("up/2.bin", page) }, Added},
		"an upload is under way":     {func(a app) { a.append("up/tmp", page) }, Added},
		"a journal gets a segment":   {func(a app) { a.write("wal/2", page) }, Grown},
		"a lock comes beside a log":  {func(a app) { a.append("app.log", "2"); a.write("up/lock", ""); a.remove("up/lock") }, Grown},
		"a file comes and goes":      {func(a app) { a.write("up/lock", ""); a.remove("up/lock") }, Grown},
		"a table is written":         {func(a app) { a.overwrite("table", 5000, "x") }, Rewritten},
		"it grows with a new header": {func(a app) { a.overwrite("table", 0, "x"); a.append("table", page) }, Rewritten},
		"it grows by whole pages":    {func(a app) { a.overwrite("table", 5000, "x"); a.append("table", page) }, Rewritten},
		"a file is replaced":         {func(a app) { a.write("new", "2"); a.move("new", "journal") }, Rewritten},
		"a file is removed":          {func(a app) { a.remove("table") }, Rewritten},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := app{t, t.TempDir()}
			for name, text := range start {
				a.write(name, text)
			}
			mark, err := TakeMark(t.Context(), local, Volume{Path: a.root})
			must(t, err)
			test.change(a)
			if got, err := ChangeSince(t.Context(), local, Volume{Path: a.root}, mark); got.Kind != test.want || err != nil {
				t.Errorf("got %+v, %v", got, err)
			}
		})
	}
}

func TestAMarkIsBoundedAndStillSeesOlderFiles(t *testing.T) {
	t.Parallel()
	a := app{t, t.TempDir()}
	a.write("old", "1")
	for i := range 2*markedEntries + 100 {
		a.write(fmt.Sprint("up/", i), "")
	}
	mark, err := TakeMark(t.Context(), local, Volume{Path: a.root})
	if must(t, err); len(mark.Recent) >= 2*markedEntries {
		t.Errorf("it has %d entries", len(mark.Recent))
	}
	for _, want := range []ChangeKind{Still, Rewritten} {
		if got, err := ChangeSince(t.Context(), local, Volume{Path: a.root}, mark); got.Kind != want || err != nil {
			t.Errorf("got %+v, %v; want %d", got, err, want)
		}
		a.overwrite("old", 0, "2")
	}
}

func TestASnapshotShowsWhatWasJustWrittenOtherThanLogs(t *testing.T) {
	t.Parallel()
	a := app{t, t.TempDir()}
	for name, age := range map[string]time.Duration{"a-old": time.Hour, "b-future": -time.Hour} {
		a.write(name, "1")
		must(t, os.Chtimes(a.root+"/"+name, time.Time{}, time.Now().Add(-age)))
	}
	since := time.Now()
	a.write("c.log", "line")
	a.write("d-journal", "record")
	if got, err := ChangeInSnapshot(t.Context(), local, Volume{Path: a.root}, since, false); !strings.Contains(got.Example, "d-journal") || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestTwoReadingsByTarTellLogsGrowthAndRewritingApart(t *testing.T) {
	t.Parallel()
	r := repotest.New(t)
	w, err := r.NewWriter(t.Context())
	must(t, err)
	defer w.Close()
	a := app{t, t.TempDir()}
	for name, text := range (files{"events": "1", "app.log": "1", "store.log": "\x00"}) {
		a.write(name, text)
	}
	job, source := BackupJob{Repo: r, Writer: w}, tarOf(a.root, func() {})
	earlier, err := BackupTar(t.Context(), job, source)
	must(t, err)
	for i, test := range []struct {
		change func()
		want   ChangeKind
	}{
		{func() {}, Still},
		{func() { a.append("app.log", "2") }, Added},
		{func() { a.write("photo", "1") }, Added},
		{func() { a.append("events", "2") }, Grown},
		{func() { a.append("store.log", "2") }, Grown},
		{func() { a.overwrite("events", 0, "x") }, Rewritten},
	} {
		test.change()
		later, err := BackupTar(t.Context(), job.After(earlier), source)
		must(t, err)
		if got := ChangeBetween(Volume{Path: "/volumes/data"}, earlier, later); got.Kind != test.want {
			t.Errorf("step %d: got %+v", i, got)
		}
		earlier = later
	}
}

package console

import (
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func TestAPlanFitsTheTerminalAndAPipeGetsWholeLines(t *testing.T) {
	reason := strings.Repeat("is needed by something ", 6) + "else"
	for _, claim := range []string{"data", "data-" + strings.Repeat("x", 35)} {
		key := object.Key{Kind: "PersistentVolumeClaim", Namespace: "shop", Name: claim}
		r := report.New("restore", "a-backup-with-a-name-of-some-length")
		r.DryRun = true
		r.Add(report.Item{Key: key, Action: report.Create, Reason: reason})
		r.Volumes = []report.Volume{{Key: key, Method: "restore", Reason: reason}}
		var terminal, pipe strings.Builder
		(&Console{Out: &Printer{w: &terminal, width: UsualWidth}}).PrintPlan(r)
		(&Console{Out: &Printer{w: &pipe}}).PrintPlan(r)

		for line := range strings.SplitSeq(terminal.String(), "\n") {
			if len(line) > UsualWidth {
				t.Errorf("too wide: %q", line)
			}
		}
		if !slices.Equal(strings.Fields(terminal.String()), strings.Fields(pipe.String())) {
			t.Errorf("the words differ:\n%s\n%s", &terminal, &pipe)
		}
		if lines := strings.Count(pipe.String(), "\n"); lines != 4 {
			t.Errorf("a pipe got %d lines, want an item, a heading, a volume and the totals:\n%s", lines, &pipe)
		}
	}
}

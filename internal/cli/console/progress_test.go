package console

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"davit.dev/davit/internal/model/report"
)

func TestALogGetsAWaitsNewsAndAReminder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		ctx := report.WithProgress(t.Context(), &Progress{log: newPrinter(&log)})
		wait := report.StartWait("a clone")
		for _, why := range []string{"too early to say", "at 5%", "at 5%", "at 9%"} {
			wait.Continue(ctx, why)
			time.Sleep(25 * time.Second) // The clock is the test's own.
		}
		wait.Done()
		synctest.Wait()
		if want := "waiting for a clone: at 5%\nwaiting for a clone: at 9%\nwaiting for a clone: 1m0s at 9%\n"; log.String() != want {
			t.Errorf("got %q", log.String())
		}
	})
}

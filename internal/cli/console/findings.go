package console

import (
	"slices"

	"davit.dev/davit/internal/model/report"
)

// printFindings writes to standard error, with the worst last, where it is seen.
// Beside a JSON report it writes only the gaps, unless the notes were asked for.
func (c *Console) printFindings(r *report.Report) {
	text := c.Format != JSON
	if c.ShowNotes || text && r.DryRun {
		c.printEach(r.Findings.Of(report.Note), Dim)
	}
	if c.ShowNotes || text {
		c.printEach(r.Findings.Of(report.Warning), Yellow)
	}
	stopped := func(f report.Finding) bool { return f.Code == report.RunFailed || f.Code == report.RunRefused }
	gaps := slices.DeleteFunc(r.Findings.Of(report.Gap), stopped)
	c.printEach(gaps, Red)
	for _, f := range r.Findings {
		if stopped(f) {
			c.Log.Colorf(Red, "error: ")
			c.Log.Printf("%s\n", f)
		}
	}
	if text && r.Status == report.Incomplete {
		c.Log.Printf("To accept a gap, give its code, as in --allow %s.\n", gaps[0].Code)
	}
}

func (c *Console) printEach(findings report.Findings, tint Color) {
	for _, f := range findings {
		c.Log.Colorf(tint, "%s[%s]: ", f.Severity, f.Code)
		c.Log.Printf("%s\n", f)
	}
}

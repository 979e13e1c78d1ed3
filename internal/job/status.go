package job

import (
	"fmt"
	"slices"
	"strings"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// These keep a status small. longestLine is also the limit of an event's note.
const (
	mostLines   = 20
	longestLine = 1000
)

// RecordFindings puts the worst of a report's findings into the request's status, in the words of its spec.
func RecordFindings(request Request, r *report.Report) {
	_, status := request.Run()
	all := FieldSpelling(request).Findings(r.Findings)
	status.Findings = statusFindings(all)
	status.Warnings, status.Errors = statusLines(all.Of(report.Warning).Lines()), statusLines(all.Of(report.Gap).Lines())
}

// statusFindings returns the worst findings. Within a severity, each code has
// one before any has a second, so that many of one kind hide no other.
func statusFindings(all report.Findings) (kept []v1alpha1.Finding) {
	for _, severity := range []report.Severity{report.Gap, report.Warning, report.Note} {
		var first, further report.Findings
		for _, f := range all.Of(severity) {
			if len(first.With(f.Code)) == 0 {
				first = append(first, f)
			} else {
				further = append(further, f)
			}
		}
		ordered := slices.Concat(first, further)
		for _, f := range ordered[:min(len(ordered), mostLines-len(kept))] {
			kept = append(kept, StatusFinding(f))
		}
	}
	return kept
}

// StatusFinding returns a finding as a status has it.
func StatusFinding(f report.Finding) v1alpha1.Finding {
	finding := v1alpha1.Finding{
		Code: string(f.Code), Severity: string(f.Severity),
		Message: Shorten(f.Message), Remedy: Shorten(f.Remedy),
	}
	if f.Key != (object.Key{}) {
		finding.Key = Shorten(f.Key.String())
	}
	return finding
}

func statusLines(all []string) []string {
	var lines []string
	for _, line := range all[:min(len(all), mostLines)] {
		lines = append(lines, Shorten(line))
	}
	if len(all) > mostLines {
		lines = append(lines, fmt.Sprintf("and %d more", len(all)-mostLines))
	}
	return lines
}

// Shorten fits a line into a status or an event.
func Shorten(line string) string {
	if len(line) <= longestLine {
		return line
	}
	// The end of a message has the next step.
	return strings.ToValidUTF8(line[:longestLine*2/3]+" ... "+line[len(line)-longestLine/3:], "")
}

package cli

import (
	"fmt"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/report"
)

func TestCodeReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString("<!-- Made by 'make generate' from internal/model/report. Do not edit. -->\n# Codes\n\n" +
		"[findings.md](findings.md) says what the severities mean, and how to accept a gap. Each finding carries its own remedy.\n")
	for _, section := range []struct {
		title    string
		severity report.Severity
	}{{"Gaps", report.Gap}, {"Warnings", report.Warning}, {"Notes", report.Note}} {
		fmt.Fprintf(&page, "\n## %s\n\n| Code | Meaning |\n|---|---|\n", section.title)
		for _, m := range report.Meanings() {
			if m.Severity == section.severity {
				fmt.Fprintf(&page, "| `%s` | %s |\n", m.Code, m.Text)
			}
		}
	}
	wantGenerated(t, "../../docs/codes.md", page.String())
}

func TestEveryCommandThatWritesAcceptsYes(t *testing.T) {
	for _, command := range allCommands() {
		if command.Flags().Lookup("dry-run") != nil && command.Flags().Lookup("yes") == nil {
			t.Errorf("%s has no --yes", command.CommandPath())
		}
	}
}

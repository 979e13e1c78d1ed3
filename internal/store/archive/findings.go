package archive

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// SetFindings records what the backup's run had to say.
func (m *Manifest) SetFindings(findings report.Findings) {
	m.Findings = slices.Clone(findings)
	for i, f := range m.Findings {
		// A key that cannot be parsed again would cost the whole manifest.
		if err := new(object.Key).UnmarshalText([]byte(f.Key.String())); err != nil {
			m.Findings[i].Key = object.Key{}
		}
	}
	m.Warnings, m.Errors = findings.Of(report.Warning).Lines(), findings.Of(report.Gap).Lines()
}

// AllFindings returns what the backup's run had to say. A gap that was allowed
// is a note. The lines of a backup that has no codes get codes of their own.
func (m *Manifest) AllFindings() report.Findings {
	if len(m.Findings) > 0 {
		return slices.Clone(m.Findings)
	}
	var findings report.Findings
	for _, line := range m.Errors {
		findings = append(findings, report.RecordedGap.Newf("%s", line))
	}
	for _, line := range m.Warnings {
		findings = append(findings, report.RecordedWarning.Newf("%s", line))
	}
	return findings
}

// Gaps returns what makes the backup incomplete.
func (m *Manifest) Gaps() report.Findings { return m.AllFindings().Of(report.Gap) }

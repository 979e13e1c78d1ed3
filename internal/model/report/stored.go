package report

import "slices"

// Codes returns the distinct codes of the findings, sorted.
func (list Findings) Codes() (codes []Code) {
	for _, f := range list {
		codes = append(codes, f.Code)
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// AsWarning returns the finding as a warning, for a backup's gap that does not touch the run at hand.
func (f Finding) AsWarning() Finding {
	f.Severity = Warning
	return f
}

// AllowedGaps returns the notes that would be gaps had the user not allowed them.
func (r *Report) AllowedGaps() Findings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.Findings.where(func(f Finding) bool { return meanings[f.Code].Severity == Gap && r.allows(f.Code, f.Key) })
}

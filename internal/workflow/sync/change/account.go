package change

import (
	"errors"
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

// Account puts the changes of one run into its report.
type Account struct {
	report *report.Report
	mask   func(string) string
	listed map[object.Key]bool
}

// NewAccount returns an account that passes what servers have said through mask.
func NewAccount(r *report.Report, mask func(string) string) *Account {
	return &Account{report: r, mask: mask, listed: map[object.Key]bool{}}
}

// Add reports a change, as planned or as carried out.
func (a *Account) Add(c *Change) {
	for _, s := range c.Steps {
		s.Err = MaskError(s.Err, a.mask)
	}
	// A sync in stages meets again what an earlier stage has put in place.
	news := *c.Plan
	news.Steps = slices.DeleteFunc(slices.Clone(c.Steps), func(s *plan.Step) bool { return s.Action == report.Unchanged && a.listed[s.Key] })
	news.Report(a.report)
	for _, s := range news.Steps {
		a.listed[s.Key] = true
	}
	a.report.Add(c.kept...)
	a.report.Record(c.Findings...)
}

// Skip reports an object that no change has mentioned.
func (a *Account) Skip(key object.Key, reason string) {
	if !a.listed[key] {
		a.listed[key] = true
		a.report.Add(report.Item{Key: key, Action: report.Skip, Reason: reason})
	}
}

// MaskError passes the text of an error, which may be nil, through mask.
func MaskError(err error, mask func(string) string) error {
	if err == nil {
		return nil
	}
	text := mask(err.Error())
	if text == err.Error() {
		return err
	}
	return maskedError{text, err}
}

// A maskedError is still recognised by its cause's type, but does not give the cause out to be printed.
type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string        { return e.text }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e maskedError) As(target any) bool   { return errors.As(e.cause, target) }

package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"davit.dev/davit/internal/model/object"
)

// Severity says how much a finding matters.
type Severity string

// The severities, worst first.
const (
	// Gap means that something the user would count on is missing, torn or
	// different. It makes the run Incomplete.
	Gap Severity = "gap"
	// Warning means that nothing is lost, but the user should act.
	Warning Severity = "warning"
	// Note means that something went as asked.
	Note Severity = "note"
)

// A Finding is one thing that a run has to say:
//
//	report.HookFailed.On(pod, "the post hook of %s failed: %v", pod.Short(), err).Remedyf("mend the hook")
type Finding struct {
	Code     Code
	Severity Severity
	// Key is the object that it is about, or zero.
	Key object.Key
	// Message says what is the case, and names the object.
	Message string
	// Remedy says what to do about it.
	Remedy string

	mentions mentions
}

// Remedyf returns the finding with a remedy.
func (f Finding) Remedyf(format string, args ...any) Finding {
	f.Remedy = fmt.Sprintf(format, args...)
	f.mentions += mentionsIn(args...)
	return f
}

// AsNote returns the finding as a note, for what the user has chosen or accepted.
func (f Finding) AsNote() Finding {
	f.Severity = Note
	return f
}

// String returns the message and the remedy as one line.
func (f Finding) String() string {
	if f.Remedy == "" {
		return f.Message
	}
	return f.Message + "; " + f.Remedy
}

// Compare orders findings by key, code and message.
func (f Finding) Compare(other Finding) int {
	return cmp.Or(f.Key.Compare(other.Key), cmp.Compare(f.Code, other.Code), strings.Compare(f.Message, other.Message))
}

// encodedFinding has every field in every finding, with "" for no key.
type encodedFinding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Key      string   `json:"key"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy"`
}

// MarshalJSON writes {code, severity, key, message, remedy}.
func (f Finding) MarshalJSON() ([]byte, error) {
	encoded := encodedFinding{Code: f.Code, Severity: f.Severity, Message: f.Message, Remedy: f.Remedy}
	if f.Key != (object.Key{}) {
		encoded.Key = f.Key.String()
	}
	return json.Marshal(encoded)
}

// UnmarshalJSON is the inverse of MarshalJSON.
func (f *Finding) UnmarshalJSON(text []byte) error {
	var encoded encodedFinding
	if err := json.Unmarshal(text, &encoded); err != nil {
		return err
	}
	*f = Finding{Code: encoded.Code, Severity: encoded.Severity, Message: encoded.Message, Remedy: encoded.Remedy}
	if encoded.Key == "" {
		return nil
	}
	return f.Key.UnmarshalText([]byte(encoded.Key))
}

// Findings is a list of findings.
type Findings []Finding

// Of returns those of one severity.
func (list Findings) Of(severity Severity) Findings {
	return list.where(func(f Finding) bool { return f.Severity == severity })
}

// With returns those with one code.
func (list Findings) With(code Code) Findings {
	return list.where(func(f Finding) bool { return f.Code == code })
}

func (list Findings) where(keep func(Finding) bool) (kept Findings) {
	for _, f := range list {
		if keep(f) {
			kept = append(kept, f)
		}
	}
	return kept
}

// Lines returns each finding as one line. It is never nil.
func (list Findings) Lines() []string {
	lines := make([]string, len(list))
	for i, f := range list {
		lines[i] = f.String()
	}
	return lines
}

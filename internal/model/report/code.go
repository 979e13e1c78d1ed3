package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/object"
)

// A Code names a kind of finding. Users write codes into scripts and
// annotations, so a released one keeps its spelling and its meaning. The
// codes_*.go files declare them all.
type Code string

// Meaning describes a code for the manual.
type Meaning struct {
	Code Code
	// Severity is that of the code's findings, unless the user chose or accepted the outcome.
	Severity Severity
	Text     string
}

var meanings = map[Code]Meaning{}

func declare(code Code, severity Severity, text string) Code {
	if _, taken := meanings[code]; taken {
		panic("the code " + code + " is declared twice")
	}
	meanings[code] = Meaning{code, severity, text}
	return code
}

// Meanings describes every code, in alphabetical order.
func Meanings() []Meaning {
	return slices.SortedFunc(maps.Values(meanings), func(a, b Meaning) int { return strings.Compare(string(a.Code), string(b.Code)) })
}

// On returns a finding about one object.
func (c Code) On(key object.Key, format string, args ...any) Finding {
	return Finding{Code: c, Severity: meanings[c].Severity, Key: key, Message: fmt.Sprintf(format, args...), mentions: mentionsIn(args...)}
}

// Newf returns a finding about the run as a whole.
func (c Code) Newf(format string, args ...any) Finding { return c.On(object.Key{}, format, args...) }

package report

import (
	"errors"
)

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refuse marks err as having stopped an operation before any change: bad
// input, a failed preflight or a guard. It returns nil for nil.
func Refuse(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

// Refusef is Refuse(Errorf(...)).
func Refusef(format string, args ...any) error { return Refuse(Errorf(format, args...)) }

// IsRefusal reports whether err wraps an error from Refuse.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }

// Consent asks whether to go on in spite of a concern, and returns a refusal if not.
type Consent func(concern string) error

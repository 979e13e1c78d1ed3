package report

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"davit.dev/davit/internal/model/object"
)

// AllowAnnotation lists the codes that are accepted for the object that has it.
const AllowAnnotation = object.Prefix + "allow"

// Allowable returns the codes that a user can accept.
func Allowable() []string {
	var codes []string
	for _, m := range Meanings() {
		if m.Code != RunFailed && m.Code != RunRefused {
			codes = append(codes, string(m.Code))
		}
	}
	return codes
}

// ParseCodes reads lists of codes, separated by commas or white space. With an
// error it still returns those that it knows.
func ParseCodes(lists ...string) ([]Code, error) {
	var codes []Code
	var errs []error
	known := Allowable()
	for _, word := range strings.FieldsFunc(strings.Join(lists, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if slices.Contains(known, word) {
			codes = append(codes, Code(word))
		} else {
			errs = append(errs, fmt.Errorf("%q is not a code that can be allowed%s", word, DidYouMean(word, known)))
		}
	}
	return codes, errors.Join(errs...)
}

// allowance is one code, accepted for one object or, with a zero key, for all.
type allowance struct {
	code Code
	key  object.Key
}

// Allow accepts codes for the whole run. Their findings, earlier and later, become notes.
func (r *Report) Allow(codes ...Code) { r.allow(object.Key{}, codes) }

// AllowAnnotated accepts, for findings about o, the codes in its annotation.
func (r *Report) AllowAnnotated(o *object.Object) {
	// A backup asks this of every object, and few have the annotation.
	if !bytes.Contains(o.Raw, []byte(AllowAnnotation)) {
		return
	}
	codes, err := ParseCodes(o.Annotation(AllowAnnotation))
	r.allow(o.Key, codes)
	if err != nil {
		r.Record(UnknownAllow.On(o.Key, "in the annotation %s of %s, %v", AllowAnnotation, o.Key.Short(), err))
	}
}

func (r *Report) allow(key object.Key, codes []Code) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed := false
	for _, code := range codes {
		r.allowed[allowance{code, key}] = true
	}
	for i, f := range r.Findings {
		if f.Severity != Note && r.allows(f.Code, f.Key) {
			r.Findings[i], changed = f.AsNote(), true
		}
	}
	if changed {
		r.Warnings, r.Errors = r.Findings.Of(Warning).Lines(), r.Findings.Of(Gap).Lines()
	}
}

// Allows reports whether the user has accepted a code for an object. A run asks
// this where accepting a gap also changes what it does.
func (r *Report) Allows(code Code, key object.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allows(code, key)
}

func (r *Report) allows(code Code, key object.Key) bool {
	return r.allowed[allowance{code: code}] || r.allowed[allowance{code, key}]
}

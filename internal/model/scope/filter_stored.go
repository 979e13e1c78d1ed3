package scope

import (
	"encoding/json"
	"reflect"
	"strings"

	"davit.dev/davit/api/v1alpha1"
)

// storedFilter is a Filter in a backup or a migration's record. Its text also
// tells which backups are of one selection, so AllowEmpty, which selects
// nothing, is no part of it.
type storedFilter struct {
	v1alpha1.Filter
	OrSelectors []string `json:"orSelectors,omitempty"`
}

// IsZero reports whether the filter lets everything pass because nothing was chosen.
func (f Filter) IsZero() bool {
	f.AllowEmpty = false
	return reflect.ValueOf(f).IsZero()
}

// MarshalJSON writes the stored form.
func (f Filter) MarshalJSON() ([]byte, error) {
	stored := storedFilter{v1alpha1.Filter(f), f.alternatives()}
	stored.OrSelector, stored.AllowEmpty = "", false
	return json.Marshal(stored)
}

// UnmarshalJSON reads the stored form.
func (f *Filter) UnmarshalJSON(text []byte) error {
	var stored storedFilter
	err := json.Unmarshal(text, &stored)
	stored.OrSelector = strings.Join(stored.OrSelectors, or)
	*f = Filter(stored.Filter)
	return err
}

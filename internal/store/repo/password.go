package repo

import (
	"slices"
	"strings"
)

// CleanPassword drops what editors and shells put around a password: a byte
// order mark and white space. restic does the same with a password file.
func CleanPassword(given string) string {
	return strings.TrimSpace(strings.TrimPrefix(given, "\ufeff"))
}

// spellings are the forms of a password that a key may be sealed with, likeliest
// first. restic seals with an environment variable as it is, line end and all.
func spellings(given string) []string {
	clean := CleanPassword(given)
	var forms []string
	for _, form := range []string{clean, given, clean + "\r", clean + "\n", clean + "\r\n"} {
		if !slices.Contains(forms, form) {
			forms = append(forms, form)
		}
	}
	return forms
}

package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/text/width"
)

// Nearest returns the candidate that word is most likely a misspelling of, or
// "" if none is close.
func Nearest(word string, candidates []string) string {
	word = width.Fold.String(word) // as typed with an East Asian keyboard
	nearest, least := "", max(2, utf8.RuneCountInString(word)/3)+1
	for _, candidate := range candidates {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < least || distance == least && nearest != "" && candidate < nearest {
			nearest, least = candidate, distance
		}
	}
	return nearest
}

// DidYouMean returns `; did you mean "x"?` for the end of a message, or "".
func DidYouMean(word string, candidates []string) string {
	if nearest := Nearest(word, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// Some joins the first few of names, and counts the rest.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Count returns "1 file" or "2 files".
func Count[N int | int64](n N, noun string) string {
	return fmt.Sprintf("%d %s", n, english.PluralWord(int(n), noun, noun+"s"))
}

// Size returns a number of bytes as people read it, such as "1.5 MiB".
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

package archive

import (
	"crypto/rand"
	"errors"
	"regexp"
	"strings"
	"time"

	"davit.dev/davit/internal/model/report"
)

// ErrExists is wrapped by the error for a name that is taken.
var ErrExists = errors.New("already exists")

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// maxName has room for a custom resource's namespace and name.
const maxName = 320

// CheckName refuses a name that a backup cannot have.
func CheckName(name string) error {
	if len(name) > maxName || !validName.MatchString(name) {
		return report.Refusef("%.80q cannot name a backup; use at most %d letters, digits, '-', '_' and '.', "+
			"beginning with a letter or digit", name, maxName)
	}
	return nil
}

// GenerateName returns a name such as shop-20260131-154500-k7xq.
func GenerateName(prefix string, now time.Time) string {
	return prefix + now.UTC().Format("-20060102-150405-") + strings.ToLower(rand.Text()[:4])
}

// CheckFree refuses a name that one of backups has.
func CheckFree(backups []Info, name string) error {
	for _, other := range backups {
		if other.Name == name {
			return report.Refusef("backup %q %w, made %s; choose another name, leave it out to have one generated, "+
				"or first run 'davit backup delete %[1]s'", name, ErrExists, other.Time.UTC().Format(time.RFC3339))
		}
	}
	return nil
}

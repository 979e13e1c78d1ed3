// Package inventory records which objects belong to which app, in the cluster.
//
// An app's record is a head Secret and, when the entries outgrow it, part
// Secrets that are named for their content and never change. Parts are written
// first and the head last, on condition that nobody else has written it, so a
// reader or a crash sees the old record or the new one. They are Secrets
// because a manifest's digest, or a stored revision, may reveal a password.
package inventory

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/model/object"
)

// DefaultNamespace is where inventories are kept unless a team names its own.
const DefaultNamespace = "davit-system"

// Role is why an object is in an inventory.
type Role string

// The roles of entries.
const (
	// Declared objects are in the app's manifests.
	Declared Role = ""
	// Departed objects have left the manifests, and have not been deleted.
	Departed Role = "departed"
	// Variant objects live for the length of one pipeline.
	Variant Role = "variant"
	// Hook objects were made by a run of one of the app's hooks.
	Hook Role = "hook"
)

// Entry is an app's claim to one object.
type Entry struct {
	Key object.Key `json:"key"`
	// UID tells the app's object from any other of that name.
	UID  types.UID `json:"uid,omitempty"`
	Role Role      `json:"role,omitempty"`
	// Pending says that the app was about to create the object, so UID is
	// empty or out of date.
	Pending bool `json:"pending,omitempty"`
	// Order is the object's wave, which is reversed for deletion.
	Order int `json:"order,omitempty"`
	// Manifest is a digest of what was last applied, and Live of the state
	// that this left. While both match, the object needs no comparison.
	Manifest string `json:"manifest,omitempty"`
	Live     string `json:"live,omitempty"`
	// Ignored is a digest of what that manifest said in the fields whose drift is ignored.
	Ignored string `json:"ignored,omitempty"`
	// Sensitive says that a chart made that manifest with Secrets' values at hand, so any field may be made of one.
	Sensitive bool `json:"sensitive,omitempty"`
	// DependentOf is set on an object that the app was about to delete after this owner of it.
	DependentOf object.Key `json:"dependentOf,omitzero"`
}

// State is how an app's last change ended.
type State string

// The states of an app.
const (
	// Unfinished means that a change is under way, or was killed.
	Unfinished State = "Unfinished"
	Synced     State = "Synced"
	Failed     State = "Failed"
)

// Summary is what is known of an app without reading its entries.
type Summary struct {
	Name string `json:"name"`
	// Namespace is the one that the app gives its objects, if any.
	Namespace string    `json:"namespace,omitempty"`
	State     State     `json:"state"`
	Changed   time.Time `json:"changed"`
	Objects   int       `json:"objects"`
}

// Owed is what a change that failed, or was killed, has left for the next one.
type Owed struct {
	// Hooks are the points whose hooks have yet to succeed.
	Hooks []appspec.Point `json:"hooks,omitempty"`
	// Rollout says that the objects were waited for, and did not become ready.
	Rollout bool `json:"rollout,omitempty"`
}

// App is one app's record.
type App struct {
	Summary
	Entries map[object.Key]Entry
	Owed    Owed

	// stored is the head as last read or written; nil for a new app.
	stored *head
	// revision and deleteHooks name the parts that the next Save refers to.
	revision, deleteHooks []string
}

// Exists reports whether the app has ever been saved.
func (a *App) Exists() bool { return a.stored != nil }

// HasRevision reports whether the running revision's manifests are on record.
func (a *App) HasRevision() bool { return len(a.revision) > 0 }

// Sorted returns the entries in the order of their keys.
func (a *App) Sorted() []Entry {
	return slices.SortedFunc(maps.Values(a.Entries), func(x, y Entry) int { return x.Key.Compare(y.Key) })
}

const maxNameLength = 128

// CheckName returns an error for a name that no app can have.
func CheckName(name string) error {
	if name == "" || name != strings.TrimSpace(name) || len(name) > maxNameLength || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%q cannot be an app's name; use 1 to %d printable characters, with no space at either end", name, maxNameLength)
	}
	return nil
}

var notInLabel = regexp.MustCompile(`[^a-z0-9]+`)

// ID returns a form of an app's name that fits in object names and labels.
// That is the name itself if it can be; otherwise it has a dot, so the two
// forms never meet.
func ID(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	slug := notInLabel.ReplaceAllString(strings.ToLower(name), "-")
	slug = strings.Trim("x-"+slug[:min(len(slug), 40)], "-")
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s.%x", slug, sum[:8])
}

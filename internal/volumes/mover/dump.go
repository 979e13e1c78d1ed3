package mover

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"davit.dev/davit/internal/volumes/session"
)

// A Hook is a command that has run beside a volume.
type Hook struct {
	Command []string
	// AtRestore are the words of its pod's restore hooks.
	AtRestore    []string
	Began, Ended time.Time
}

// Traces are what a volume tells of a hook.
type Traces struct {
	// Dump is a file that the hook wrote as a dump, and that has held still ever since.
	Dump string `json:"dump,omitempty"`
	// LinksTo are the other volumes into which its symbolic links lead.
	LinksTo []string `json:"linksTo,omitempty"`
}

// traceRequest is a Hook as a mover can recognise it, at times by its own clock.
type traceRequest struct {
	Volume Volume `json:"volume"`
	// Names are the words of the command that could name a file, and Loaded those of the restore hooks.
	Names  []string `json:"names"`
	Loaded []string `json:"loaded,omitempty"`
	// Logs are the names that are only appended to, or take errors.
	Logs []string `json:"logs,omitempty"`
	// Copies is set if the command speaks of dumping or copying.
	Copies bool      `json:"copies,omitempty"`
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
	Mounts Mounts    `json:"mounts,omitempty"`
}

// HookEndSlack is how long after a hook a write may still be its own, given the time that a clock reading is on its way.
const HookEndSlack = 250 * time.Millisecond

var copyingWord = regexp.MustCompile(`(?i)dump|backup|snapshot|save|[a-z.]export|\b(copy|cp|tar|zip|rsync|vacuum into)\b`)

// FindTraces searches a volume after a hook, whose times are by davit's clock.
// mounts says where the hook's container has each volume.
func FindTraces(ctx context.Context, mover session.Dialer, volume Volume, hook Hook, mounts Mounts) (Traces, error) {
	return callAtTimes(ctx, mover, opTraces, func(ahead time.Duration) traceRequest {
		return traceRequest{
			Volume: volume, Names: fileNames(hook.Command), Loaded: fileNames(hook.AtRestore), Logs: logNames(hook.Command),
			Copies: slices.ContainsFunc(hook.Command, copyingWord.MatchString),
			Began:  hook.Began.Add(ahead), Ended: hook.Ended.Add(ahead + HookEndSlack), Mounts: mounts,
		}
	})
}

// callAtTimes first reads how far the mover's clock, by which files get their times, is ahead of davit's.
func callAtTimes[Request, Result any](
	ctx context.Context, mover session.Dialer, op session.Op[Request, Result], request func(ahead time.Duration) Request,
) (result Result, err error) {
	err = session.With(ctx, mover, func(s *session.Session) error {
		now, err := opClock.Call(ctx, s, session.None{}, session.Exchange{})
		if err == nil {
			result, err = op.Call(ctx, s, request(time.Until(now)), session.Exchange{})
		}
		return err
	})
	return result, err
}

func fileNames(command []string) (names []string) {
	separates := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("\"'`<>|&;()=,", r) }
	for word := range strings.FieldsFuncSeq(strings.Join(command, " "), separates) {
		names = append(names, path.Base(word))
	}
	return names
}

// redirection matches a shell's operator and the file after it.
var redirection = regexp.MustCompile(`(\b2>>?|>>|>)\s*["']?([^\s"'<>|&;()]+)`)

func logNames(command []string) (logs []string) {
	var written []string
	for _, match := range redirection.FindAllStringSubmatch(strings.Join(command, " "), -1) {
		if name := path.Base(match[2]); match[1] == ">" {
			written = append(written, name)
		} else {
			logs = append(logs, name)
		}
	}
	return slices.DeleteFunc(logs, func(name string) bool { return slices.Contains(written, name) })
}

// Mentions reports whether a command has a file's name, or a pattern for it other than "*".
func Mentions(command []string, file string) bool {
	return matchesAny(fileNames(command), file)
}

func matchesAny(words []string, file string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		matches, _ := path.Match(word, path.Base(file)) // A word that is no pattern matches nothing.
		return matches && word != "*"
	})
}

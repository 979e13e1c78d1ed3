package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
)

// ErrNotFound is wrapped by the error for a name that no backup has.
var ErrNotFound = errors.New("no backup")

// Listing is all that a repository's snapshots say. Those that others made are left out.
type Listing struct {
	// Backups are oldest first.
	Backups []Info
	// Unreadable are the damaged snapshot files, each of which may have been a backup.
	Unreadable []repo.Damage
}

// ListAll reads every snapshot.
func ListAll(ctx context.Context, r *repo.Repository) (Listing, error) {
	snapshots, unreadable, err := r.Snapshots(ctx)
	if err != nil {
		return Listing{}, fmt.Errorf("list the backups: %w", err)
	}
	return ListingOf(snapshots, unreadable), nil
}

// ListingOf is ListAll for snapshots that have been read.
func ListingOf(oldestFirst []repo.Snapshot, unreadable []repo.Damage) Listing {
	l := Listing{Unreadable: unreadable}
	for _, snapshot := range oldestFirst {
		if info, ok := InfoOf(snapshot); ok {
			l.Backups = append(l.Backups, info)
		}
	}
	return l
}

// List returns the readable backups, oldest first. Where it matters that one is absent, use ListAll.
func List(ctx context.Context, r *repo.Repository) ([]Info, error) {
	l, err := ListAll(ctx, r)
	return l.Backups, err
}

// Has reports whether a snapshot is there, readable or not.
func (l Listing) Has(snapshot repo.ID) bool {
	return slices.ContainsFunc(l.Backups, func(b Info) bool { return b.ID == snapshot }) ||
		slices.ContainsFunc(l.Unreadable, func(d repo.Damage) bool { return d.File.Name == snapshot.String() })
}

// Findings names each unreadable snapshot.
func (l Listing) Findings() (findings report.Findings) {
	for _, damage := range l.Unreadable {
		findings = append(findings, report.SnapshotUnreadable.Newf("%v, so the backup that it stood for cannot be read", damage).
			Remedyf("put back the file from a copy, or run 'davit backup delete %.8s'", damage.File.Name))
	}
	return findings
}

// Pick is the function Pick, except that an unknown name is damage, and no
// mistake of the user's, while a snapshot that may have borne it is unreadable.
func (l Listing) Pick(name string) (Info, error) {
	info, err := Pick(l.Backups, name)
	if errors.Is(err, ErrNotFound) && len(l.Unreadable) > 0 {
		return Info{}, fmt.Errorf("no readable backup is named %q, and it may be the one that is lost: %w; "+
			"put back the file from a copy, and run 'davit repo check'", name, l.Unreadable[0])
	}
	return info, err
}

// Find is Pick among all of a repository's backups.
func Find(ctx context.Context, r *repo.Repository, name string) (Info, error) {
	l, err := ListAll(ctx, r)
	if err != nil {
		return Info{}, err
	}
	return l.Pick(name)
}

// Pick returns the backup with a name, or else with a snapshot ID that begins
// with it. Names can repeat where snapshots were copied in by other means.
func Pick(backups []Info, name string) (Info, error) {
	matches := slices.DeleteFunc(slices.Clone(backups), func(b Info) bool { return b.Name != name })
	if len(matches) == 0 && len(name) >= len(repo.ID{}.Short()) {
		matches = slices.DeleteFunc(slices.Clone(backups), func(b Info) bool { return !strings.HasPrefix(b.ID.String(), name) })
	}
	var others []string
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		for _, b := range matches {
			others = append(others, b.ID.Short())
		}
		return Info{}, report.Refusef("%d backups match %q; name one by its snapshot ID: %s", len(matches), name, strings.Join(others, ", "))
	case len(backups) == 0:
		return Info{}, report.Refusef("%w is named %q: the repository has none at all; check --repo and DAVIT_REPO", ErrNotFound, name)
	}
	for _, b := range backups {
		others = append(others, b.Name)
	}
	return Info{}, report.Refusef("%w is named %q%s", ErrNotFound, name, cmp.Or(report.DidYouMean(name, others), "; see 'davit backup list'"))
}

package backend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"davit.dev/davit/internal/model/process"
)

const (
	trialPrefix = tempPrefix + "trial-"
	// trialLifetime is the age at which another machine's trial file counts as left behind.
	trialLifetime = 10 * time.Minute
	// trialCleanUp bounds the deletion, which goes on after Ctrl-C.
	trialCleanUp = 30 * time.Second
)

// The failures of Try that are no fault of the store's.
var (
	ErrNoBucket    = errors.New("the bucket does not exist")
	ErrUndeletable = errors.New("the store does not let a file be deleted")
)

// Try writes a file, reads it, lists it and deletes it. Should the process be
// killed, the file is no part of a repository, keeps none from being created,
// and is deleted by the next trial or by gc.
func Try(ctx context.Context, store Backend) error {
	defer keepFoldersAbsent(ctx, store)()
	// It is small enough for a gc that runs meanwhile to spare it.
	file, content := File{Temp, trialPrefix + rand.Text()}, []byte(process.Self()+"\n"+rand.Text())
	err := store.Save(ctx, file, content)
	written := err == nil
	switch {
	case written:
		err = readBack(ctx, store, file, content)
	case errors.Is(err, fs.ErrNotExist) && IsS3(store.Location()):
		return ErrNoBucket
	default:
		err = fmt.Errorf("write %s: %w", file, err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), trialCleanUp)
	defer cancel()
	// A write that seems to have failed may have landed.
	if left := store.Remove(ctx, file); written && left != nil {
		return cmp.Or(err, fmt.Errorf("%w, so %s stays: %w", ErrUndeletable, file, left))
	}
	return err
}

func readBack(ctx context.Context, store Backend, file File, content []byte) error {
	const offset = 3
	whole, err := store.Load(ctx, file)
	part := make([]byte, len(content)-2*offset)
	if err == nil {
		err = store.ReadAt(ctx, file, part, offset)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", file, err)
	}
	if !bytes.Equal(whole, content) || !bytes.HasPrefix(content[offset:], part) {
		return fmt.Errorf("%s does not read as it was written", file)
	}
	entries, err := store.List(ctx, Temp)
	if err != nil {
		return fmt.Errorf("list %s: %w", Temp, err)
	}
	own := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == file.Name })
	if own < 0 {
		return fmt.Errorf("%s was written and is not listed, so the repository's locks would not hold", file)
	}
	sweepTrials(ctx, store, entries, entries[own].ModTime)
	return nil
}

// sweepTrials deletes the files of trials that were killed. What it cannot is left for a later one.
func sweepTrials(ctx context.Context, store Backend, entries []Entry, now time.Time) {
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, trialPrefix) {
			continue
		}
		content, _ := store.Load(ctx, File{Temp, entry.Name})
		if writer, _, _ := strings.Cut(string(content), "\n"); process.Ended(writer) || now.Sub(entry.ModTime) > trialLifetime {
			_ = store.Remove(ctx, File{Temp, entry.Name})
		}
	}
}

// keepFoldersAbsent returns what removes the folders that a trial is about to
// make. In a repository they stay, since a backup may be about to write to them.
func keepFoldersAbsent(ctx context.Context, store Backend) (remove func()) {
	var absent []string
	for dir := filepath.Join(store.Location(), string(Temp)); filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		absent = append(absent, dir)
	}
	return func() {
		for _, dir := range absent {
			if vacant, _ := store.Vacant(ctx); vacant {
				_ = os.Remove(dir) // One that is not empty stays.
			}
		}
	}
}

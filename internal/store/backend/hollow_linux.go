package backend

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Hollow implements Backend.
func (l Local) Hollow(_ context.Context, f File, keep []Range) error {
	info, err := os.Lstat(l.path(f))
	if err != nil {
		return err
	}
	// Through a link, the file may be part of another copy of the repository.
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Nlink > 1 || !info.Mode().IsRegular() {
		return errors.ErrUnsupported
	}
	if err := os.Chmod(l.path(f), info.Mode()|0o200); err != nil { // restic's packs are read-only
		return err
	}
	file, err := os.OpenFile(l.path(f), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	keep = slices.SortedFunc(slices.Values(keep), func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	if err := cmp.Or(file.Truncate(keep[len(keep)-1].End), file.Sync()); err != nil {
		return err
	}
	var start int64
	for _, r := range keep {
		if r.Start > start {
			if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, r.Start-start); err != nil {
				break // the file system has no holes, and the end may be room enough
			}
		}
		start = r.End
	}
	return file.Sync()
}

package backend

import (
	"testing"
	"testing/synctest"
	"time"
)

// The clock in a synctest bubble moves only while everything sleeps, so these times are exact.
func TestLimitIsSharedByAllTransfersOfADirection(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		store := Limit(Local(dir), Limits{Upload: 100_000, Download: 500_000})
		data := make([]byte, 1_000_000)
		takes := func(want time.Duration, transfer func(File) error) {
			t.Helper()
			start, done := time.Now(), make(chan error)
			for _, name := range []string{"aaa", "bbb"} {
				go func() { done <- transfer(File{Pack, name}) }()
			}
			ok(t, <-done)
			ok(t, <-done)
			if got := time.Since(start).Round(time.Second); got != want {
				t.Errorf("took %s on the simulated clock, want %s", got, want)
			}
		}
		takes(20*time.Second, func(f File) error { return store.Save(t.Context(), f, data) })
		takes(0, func(f File) error { return store.Save(t.Context(), File{Lock, f.Name}, data) })
		takes(4*time.Second, func(f File) error { return store.ReadAt(t.Context(), f, make([]byte, len(data)), 0) })
		takes(4*time.Second, func(f File) error { _, err := store.Load(t.Context(), f); return err })
	})
}

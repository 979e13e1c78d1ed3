package repotest

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
)

// FlipByte alters one byte of a file. A negative offset counts from its end.
func FlipByte(t testing.TB, path string, offset int64) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		data[(offset+int64(len(data)))%int64(len(data))] ^= 1
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Locate returns the path of the pack that a blob is read from, and its offset there.
func Locate(t testing.TB, r *repo.Repository, blobType repo.BlobType, id repo.ID) (path string, offset int64) {
	t.Helper()
	spy := &readSpy{Backend: backend.Local(r.Location())}
	if _, err := Open(t, spy).Load(t.Context(), blobType, id); err != nil {
		t.Fatal(err)
	}
	last := spy.last.Load()
	return filepath.Join(r.Location(), last.file.String()), last.offset
}

// Corrupt alters one byte of a blob in a local repository, and returns its pack's path.
func Corrupt(t testing.TB, r *repo.Repository, blobType repo.BlobType, id repo.ID) string {
	t.Helper()
	path, offset := Locate(t, r, blobType, id)
	FlipByte(t, path, offset)
	return path
}

type readSpy struct {
	backend.Backend
	last atomic.Pointer[read]
}

type read struct {
	file   backend.File
	offset int64
}

func (s *readSpy) ReadAt(ctx context.Context, f backend.File, buf []byte, offset int64) error {
	s.last.Store(&read{f, offset})
	return s.Backend.ReadAt(ctx, f, buf, offset)
}

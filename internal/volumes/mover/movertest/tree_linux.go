// Package movertest makes and compares the trees that tests copy. It shares no
// code with the mover.
package movertest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// Must ends the test at the first error.
func Must(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// Noise returns incompressible bytes, the same for the same seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Write makes a file and the directories above it.
func Write(t testing.TB, root, name string, data []byte) {
	t.Helper()
	path := filepath.Join(root, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644))
}

// WriteSparse makes a file of the given size with data at each of the offsets.
func WriteSparse(t testing.TB, path string, size int64, data []byte, offsets ...int64) {
	t.Helper()
	f, err := os.Create(path)
	Must(t, err)
	for _, offset := range offsets {
		_, err := f.WriteAt(data, offset)
		Must(t, err)
	}
	Must(t, f.Truncate(size), f.Close())
}

// Allocated returns the room that a file takes.
func Allocated(t testing.TB, path string) int64 {
	t.Helper()
	var st unix.Stat_t
	Must(t, unix.Stat(path, &st))
	return st.Blocks * 512
}

// Fill puts into root one of everything that a user without privileges can make.
func Fill(t testing.TB, root string) {
	t.Helper()
	at := func(name string) string { return filepath.Join(root, name) }
	for _, name := range []string{"#hash", "new\nline", "bad\xff\xfeutf8", `quote"back\slash`, " space ", "-dash", "ünï/cödé", strings.Repeat("n", 255), "deep/lost+found/kept"} {
		Write(t, root, name, []byte(name))
	}
	Write(t, root, "empty", nil)
	Write(t, root, "deep/er/large", Noise(1, 3<<20))
	Write(t, root, "deep/text", []byte(strings.Repeat("the quick brown fox\n", 60_000)))
	Write(t, root, "locked/read-only", []byte("read only"))
	WriteSparse(t, at("sparse"), 24<<20+17, Noise(2, 5000), 3<<20+1, 20<<20)
	Must(t,
		os.Mkdir(at("empty-dir"), 0o750),
		os.Symlink("/etc/passwd", at("absolute")),
		os.Symlink("../empty", at("deep/relative")),
		os.Symlink("no\xffwhere", at("dangling")),
		os.Symlink("deep", at("to-dir")),
		os.Link(at("deep/er/large"), at("link-to-large")),
		os.Link(at("#hash"), at("locked/link")),
		unix.Mkfifo(at("fifo"), 0o640),
		unix.Setxattr(at("locked/read-only"), "user.binary", []byte{0, 1, 255}, 0),
		unix.Setxattr(at("deep"), "user.empty", nil, 0),
		os.Chmod(at("locked/read-only"), 0o400),
		os.Chmod(at("-dash"), 0o755|fs.ModeSetuid),
		os.Chmod(at("deep/er"), 0o770|fs.ModeSetgid|fs.ModeSticky),
		os.Chtimes(at("empty"), time.Time{}, time.Unix(-86400, 123456789)),
		os.Chtimes(at("deep"), time.Time{}, time.Unix(1e9, 1)),
	)
}

// FillAsRoot adds to Fill's tree what only root can make.
func FillAsRoot(t testing.TB, root string) {
	t.Helper()
	at := func(name string) string { return filepath.Join(root, name) }
	Write(t, root, "private/secret", []byte("of another user"))
	Must(t,
		os.Chown(at("private/secret"), 4321, 8765), os.Chmod(at("private/secret"), 0o600|fs.ModeSetuid),
		os.Chown(at("private"), 4321, 8765), os.Chmod(at("private"), 0o700),
		os.Lchown(at("dangling"), 12, 34),
		unix.Mknod(at("null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))),
	)
}

// Chown gives everything below root to one owner, keeping the modes.
func Chown(t testing.TB, root string, uid, gid int) {
	t.Helper()
	Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if err := os.Lchown(path, uid, gid); err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		return os.Chmod(path, info.Mode())
	}))
}

// Describe returns all that a restore must keep of each entry below root.
func Describe(t testing.TB, root string) map[string]string {
	t.Helper()
	entries, firstLinks := map[string]string{}, map[uint64]string{}
	Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return err
		}
		name, st := path[len(root)+1:], info.Sys().(*syscall.Stat_t)
		if firstLinks[st.Ino] == "" {
			firstLinks[st.Ino] = name
		}
		target, _ := os.Readlink(path)
		entries[name] = fmt.Sprintf("%v %d:%d %d rdev=%d inode=%q target=%q xattrs=%q %s",
			info.Mode(), st.Uid, st.Gid, info.ModTime().UnixNano(), st.Rdev, firstLinks[st.Ino], target, xattrs(t, path), digest(t, path, info))
		return nil
	}))
	return entries
}

// Same fails the test unless got is described by want.
func Same(t testing.TB, want map[string]string, got string) {
	t.Helper()
	if diff := cmp.Diff(want, Describe(t, got)); diff != "" {
		t.Errorf("the trees differ (-want +got):\n%s", diff)
	}
}

func xattrs(t testing.TB, path string) (pairs []string) {
	t.Helper()
	var buf [1024]byte
	n, err := unix.Llistxattr(path, buf[:])
	Must(t, err)
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if name != "" && name != "security.selinux" {
			n, err := unix.Lgetxattr(path, name, buf[:])
			Must(t, err)
			pairs = append(pairs, name+"="+string(buf[:n]))
		}
	}
	slices.Sort(pairs)
	return pairs
}

func digest(t testing.TB, path string, info fs.FileInfo) string {
	t.Helper()
	if !info.Mode().IsRegular() {
		return ""
	}
	f, err := os.Open(path)
	Must(t, err)
	hash := sha256.New()
	_, err = io.Copy(hash, struct{ io.Reader }{f})
	Must(t, err, f.Close())
	return fmt.Sprintf("%d %x", info.Size(), hash.Sum(nil)[:8])
}

package soak

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"davit.dev/davit/test/soak/model"
)

const (
	journalFile  = "journal"
	lostAndFound = "lost+found"
)

// folders have one page each, so that a copy meets other files between two pages.
var folders = [model.Pages]string{"a", "b", "c", "d"}

func pageFiles() (paths []string) {
	for _, folder := range folders {
		paths = append(paths, folder+"/page")
	}
	return paths
}

// readVolume reads a claim's folder, or a backup's copy of it.
func readVolume(root string) (model.Volume, error) {
	v := model.Volume{Files: map[string]string{}}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case path == lostAndFound:
			return fs.SkipDir
		case err != nil || entry.IsDir():
			return err
		}
		data, err := os.ReadFile(filepath.Join(root, path))
		switch {
		case path == journalFile:
			v.Journal = parseWrites(data)
		case slices.Contains(pageFiles(), path):
			v.Pages = append(v.Pages, parseWrites(data)...)
		default:
			v.Files[path] = fmt.Sprintf("%.4x", sha256.Sum256(data))
		}
		return err
	})
	return v, err
}

// parseWrites gives 0 for a line that is no write.
func parseWrites(data []byte) (writes []model.Write) {
	for line := range strings.Lines(string(data)) {
		n, _ := strconv.Atoi(strings.TrimSpace(line))
		writes = append(writes, model.Write(n))
	}
	return writes
}

// A volume has so many of the user's files, each of up to mostBytes.
const (
	fewestFiles, mostFiles = 5, 9
	mostBytes              = 400 << 10
)

// edits are what a user does to an existing file. Some leave a backup little to go by.
var edits = []func(r *rand.Rand, path string) error{
	func(r *rand.Rand, path string) error { return os.WriteFile(path, noise(r, mostBytes), 0) },
	func(_ *rand.Rand, path string) error { return os.Remove(path) },
	func(r *rand.Rand, path string) error {
		return os.Rename(path, filepath.Join(filepath.Dir(path), fileName(r)))
	},
	func(r *rand.Rand, path string) error {
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, append(data, noise(r, 4096)...), 0))
	},
	// The same size, inode and modification time.
	func(r *rand.Rand, path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		copy(data, noise(r, 4096))
		return errors.Join(err, os.WriteFile(path, data, 0), os.Chtimes(path, time.Time{}, info.ModTime()))
	},
}

// editVolume changes up to two of the user's files, and adds some where there are few.
func editVolume(r *rand.Rand, root string) error {
	v, err := readVolume(root)
	paths := slices.Sorted(maps.Keys(v.Files))
	for _, i := range r.Perm(len(paths))[:min(len(paths), r.IntN(3))] {
		err = errors.Join(err, edits[r.IntN(len(edits))](r, filepath.Join(root, paths[i])))
	}
	missing := fewestFiles - len(paths)
	if missing <= 0 && len(paths) < mostFiles {
		missing = r.IntN(2)
	}
	for range missing {
		folder := filepath.Join(root, folders[r.IntN(len(folders))])
		path := filepath.Join(folder, fileName(r))
		err = errors.Join(err, os.MkdirAll(folder, 0o755), os.WriteFile(path, noise(r, mostBytes), 0o644),
			os.Chown(folder, appUser, appUser), os.Chown(path, appUser, appUser))
	}
	return err
}

func fileName(r *rand.Rand) string { return fmt.Sprintf("file-%06x", r.IntN(1<<24)) }

// noise returns at least 8 random bytes, and about most.
func noise(r *rand.Rand, most int) (data []byte) {
	for range 1 + r.IntN(most/8) {
		data = binary.LittleEndian.AppendUint64(data, r.Uint64())
	}
	return data
}

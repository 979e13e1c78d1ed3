package programs

import (
	"errors"
	"os"
	"path/filepath"
)

// cacheRoot is settled at start, because tests change HOME.
var cacheRoot, errNoCache = os.UserCacheDir()

// Cached returns the folder called name in the lab's cache. The first process
// to ask for it calls fill on the empty folder, while any others wait.
func Cached(name string, fill func(dir string) error) (string, error) {
	if errNoCache != nil {
		return "", errNoCache
	}
	dir := filepath.Join(cacheRoot, "davit-lab", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lockFile, err := os.Create(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer lockFile.Close()
	if err := lock(lockFile); err != nil {
		return "", err
	}
	// The folder is filled in place, since conda packages record their prefix.
	done := filepath.Join(dir, ".complete")
	if _, err := os.Stat(done); err == nil {
		return dir, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

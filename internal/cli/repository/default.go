package repository

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/backend"
)

// defaultRepo is where backups go when nothing else is said. The key lies apart
// from the data, so that a copy of one does not carry the other along.
type defaultRepo struct {
	folder, keyFile string
}

func findDefaultRepo() (defaultRepo, error) {
	data, dataErr := xdgFolder("XDG_DATA_HOME", ".local/share")
	config, configErr := xdgFolder("XDG_CONFIG_HOME", ".config")
	if dataErr != nil || configErr != nil {
		return defaultRepo{}, report.Refusef("there is no home folder for the default repository; give --repo or set DAVIT_REPO")
	}
	return defaultRepo{filepath.Join(data, "davit", "repository"), filepath.Join(config, "davit", "key")}, nil
}

func xdgFolder(variable, underHome string) (string, error) {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) { // the specification says to ignore any other
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, filepath.FromSlash(underHome)), err
}

// asDefaultRepo reports whether store is the default repository, named or not.
func asDefaultRepo(store backend.Backend) (defaultRepo, bool) {
	home, err := findDefaultRepo()
	return home, err == nil && home.folder == store.Location()
}

func (d defaultRepo) readKey() (password, error) {
	text, err := readPasswordFile(d.keyFile)
	return password{text: text, origin: d.keyFile, keyFile: d.keyFile}, err
}

// generatedKey matches what makeKey writes: 260 random bits.
var generatedKey = regexp.MustCompile(`^[A-Z2-7]{52,}$`)

// makeKey generates the key. It never replaces one, which may open a copy kept elsewhere.
func (d defaultRepo) makeKey() (password, error) {
	if _, err := os.Lstat(d.keyFile); errors.Is(err, fs.ErrNotExist) {
		key := rand.Text() + rand.Text() + "\n"
		if err := backend.CreateFile(d.keyFile, []byte(key)); err != nil && !errors.Is(err, fs.ErrExist) {
			return password{}, fmt.Errorf("write the repository's key: %w", err)
		}
	}
	return d.readKey()
}

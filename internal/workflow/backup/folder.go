package backup

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"davit.dev/davit/internal/model/report"
)

// openEmpty returns an export's target, through which no path or link can lead
// outside. It must be empty, so that an export overwrites nothing and is never
// mixed with an older one. A dry run only checks that, and returns nil.
func openEmpty(folder string, dryRun bool) (*os.Root, error) {
	if err := checkEmpty(folder); err != nil || dryRun {
		return nil, err
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, report.Refusef("make the target folder: %w; choose another", err)
	}
	root, err := os.OpenRoot(folder)
	return root, report.Refuse(err)
}

func checkEmpty(folder string) error {
	dir, err := os.Open(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		defer dir.Close()
		_, err = dir.Readdirnames(1)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return report.Refusef("read the target folder: %w; choose another", err)
	}
	return report.Refusef("%s is not empty, and an export overwrites nothing; name a new or an empty folder", folder)
}

package repo

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"davit.dev/davit/internal/store/backend"
)

var (
	// ErrNoRepository means that a location is vacant, so Init would succeed.
	ErrNoRepository = errors.New("there is no repository")
	// ErrOccupied means that a location holds files, but no repository.
	ErrOccupied = errors.New("holds no repository")
	// ErrExists means that Init found a repository.
	ErrExists = errors.New("there is already a repository")
	// ErrWrongPassword means that the password opens none of the repository's keys.
	ErrWrongPassword = errors.New("wrong password")
	// ErrLocked means that another live process holds a conflicting lock.
	ErrLocked = errors.New("the repository is locked")
	// ErrLockLost means that our lock was removed or expired, so that a clean-up
	// may have deleted data that this process relied on.
	ErrLockLost = errors.New("the lock on the repository was lost")
	// ErrDamaged matches every error that is due to missing or altered data,
	// as opposed to a store that cannot be reached.
	ErrDamaged = errors.New("repository damage")
)

// Damage is something wrong with one stored file, or a blob that is in none.
// As an error it matches ErrDamaged.
type Damage struct {
	// File is unset for a blob that no pack holds.
	File backend.File
	Err  error
}

func (d Damage) Error() string {
	if d.File.Kind == "" {
		return d.Err.Error()
	}
	return fmt.Sprintf("%s is damaged: %v", d.File, d.Err)
}

// Is implements errors.Is.
func (Damage) Is(target error) bool { return target == ErrDamaged }

func (d Damage) Unwrap() error { return d.Err }

// readError tells a file that is lost from a store that is failing.
func readError(f backend.File, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Damage{f, fs.ErrNotExist}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Damage{f, errors.New("the file is cut short")}
	case errors.Is(err, syscall.EIO):
		return Damage{f, err}
	}
	return fmt.Errorf("read %s: %w", f, err)
}

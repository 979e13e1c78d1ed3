//go:build !linux

package loop

import (
	"errors"
	"os"
)

// Attach needs Linux.
func Attach(string) (*os.File, error) { return nil, errors.ErrUnsupported }

// Release needs Linux.
func Release(*os.File) error { return errors.ErrUnsupported }

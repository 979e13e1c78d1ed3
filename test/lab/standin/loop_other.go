//go:build !linux

package standin

import (
	"errors"
	"os"
)

func attachLoop(string) (*os.File, error) { return nil, errors.ErrUnsupported }

func releaseLoop(*os.File) error { return errors.ErrUnsupported }

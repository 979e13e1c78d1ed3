//go:build !linux

package backend

import (
	"context"
	"errors"
)

// Hollow implements Backend.
func (Local) Hollow(context.Context, File, []Range) error { return errors.ErrUnsupported }

package repotest

import (
	"context"
	"errors"

	"davit.dev/davit/internal/store/backend"
)

// ErrInjected is a failure that a test asked for.
var ErrInjected = errors.New("injected fault")

// Op is a call to a store.
type Op string

// The calls that Faulty intercepts.
const (
	Save   Op = "save"
	Remove Op = "remove"
	Load   Op = "load"
	ReadAt Op = "read"
	List   Op = "list"
)

// Faulty is a store whose calls a test can watch and fail. The hooks are optional,
// and are called concurrently.
type Faulty struct {
	backend.Backend
	// Before fails a call without making it.
	Before func(Op, backend.File) error
	// After fails a call that was made, as when the answer is lost.
	After func(Op, backend.File) error
}

func (s Faulty) intercept(op Op, f backend.File, call func() error) error {
	if s.Before != nil {
		if err := s.Before(op, f); err != nil {
			return err
		}
	}
	if err := call(); err != nil || s.After == nil {
		return err
	}
	return s.After(op, f)
}

// Save implements backend.Backend.
func (s Faulty) Save(ctx context.Context, f backend.File, data []byte) error {
	return s.intercept(Save, f, func() error { return s.Backend.Save(ctx, f, data) })
}

// Remove implements backend.Backend.
func (s Faulty) Remove(ctx context.Context, f backend.File) error {
	return s.intercept(Remove, f, func() error { return s.Backend.Remove(ctx, f) })
}

// ReadAt implements backend.Backend.
func (s Faulty) ReadAt(ctx context.Context, f backend.File, buf []byte, offset int64) error {
	return s.intercept(ReadAt, f, func() error { return s.Backend.ReadAt(ctx, f, buf, offset) })
}

// Load implements backend.Backend.
func (s Faulty) Load(ctx context.Context, f backend.File) (data []byte, err error) {
	err = s.intercept(Load, f, func() (err error) {
		data, err = s.Backend.Load(ctx, f)
		return err
	})
	return data, err
}

// List implements backend.Backend.
func (s Faulty) List(ctx context.Context, kind backend.Kind) (entries []backend.Entry, err error) {
	err = s.intercept(List, backend.File{Kind: kind}, func() (err error) {
		entries, err = s.Backend.List(ctx, kind)
		return err
	})
	return entries, err
}

// Failing returns a hook that fails one kind of call on one kind of file.
func Failing(op Op, kind backend.Kind) func(Op, backend.File) error {
	return func(o Op, f backend.File) error {
		if o == op && f.Kind == kind {
			return ErrInjected
		}
		return nil
	}
}

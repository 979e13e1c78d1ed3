package backend

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"
)

// Memory is a Backend that ends with the process, for data that must leave no
// trace. The zero value is empty.
type Memory struct {
	files sync.Map // of memoryFile, by File
}

type memoryFile struct {
	data    []byte
	written time.Time
}

// Location implements Backend.
func (*Memory) Location() string { return "memory" }

// Save implements Backend.
func (m *Memory) Save(ctx context.Context, f File, data []byte) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	stored := memoryFile{bytes.Clone(data), time.Now()}
	if f.Kind != Config {
		m.files.Store(f, stored)
	} else if _, exists := m.files.LoadOrStore(f, stored); exists {
		return &fs.PathError{Op: "create", Path: f.String(), Err: fs.ErrExist}
	}
	return nil
}

func (m *Memory) content(ctx context.Context, f File) ([]byte, error) {
	stored, exists := m.files.Load(f)
	if !exists {
		return nil, &fs.PathError{Op: "read", Path: f.String(), Err: fs.ErrNotExist}
	}
	return stored.(memoryFile).data, context.Cause(ctx)
}

// Load implements Backend.
func (m *Memory) Load(ctx context.Context, f File) ([]byte, error) {
	data, err := m.content(ctx, f)
	return bytes.Clone(data), err
}

// ReadAt implements Backend.
func (m *Memory) ReadAt(ctx context.Context, f File, buf []byte, offset int64) error {
	data, err := m.content(ctx, f)
	if err == nil && copy(buf, data[min(offset, int64(len(data))):]) < len(buf) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// List implements Backend.
func (m *Memory) List(ctx context.Context, kind Kind) (entries []Entry, _ error) {
	for key, value := range m.files.Range {
		if f, stored := key.(File), value.(memoryFile); f.Kind == kind {
			entries = append(entries, Entry{Name: f.Name, Size: int64(len(stored.data)), ModTime: stored.written})
		}
	}
	return entries, context.Cause(ctx)
}

// Remove implements Backend.
func (m *Memory) Remove(ctx context.Context, f File) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	m.files.Delete(f)
	return nil
}

// Hollow implements Backend.
func (*Memory) Hollow(context.Context, File, []Range) error { return errors.ErrUnsupported }

// Vacant implements Backend.
func (m *Memory) Vacant(context.Context) (bool, error) {
	for key := range m.files.Range {
		if !isCreationLeftover(key.(File).String()) {
			return false, nil
		}
	}
	return true, nil
}

// Share implements Backend.
func (*Memory) Share(context.Context) (Shared, error) { return Shared{}, ErrNotShareable }

// KeepsRemoved implements Backend.
func (*Memory) KeepsRemoved(context.Context) (bool, error) { return false, nil }

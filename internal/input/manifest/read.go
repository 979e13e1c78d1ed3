package manifest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Parse returns the documents in data, which messages call name. Empty
// documents are dropped. A List, or a list at the top level, gives one
// document for each item.
func Parse(name string, data []byte) ([]Document, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	p, chunks := &parser{file: name}, splitDocuments(text, MaxObjects+1)
	if len(chunks) > MaxObjects {
		return nil, p.tooMany()
	}
	return collect(len(chunks), func(i int) ([]Document, error) { return p.documents(chunks[i]) })
}

// Read is Parse for a stream.
func Read(name string, r io.Reader) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return Parse(name, data)
}

// ReadFile is Parse for a file of any name.
func ReadFile(path string) ([]Document, error) {
	data, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// ReadBytes returns a file's content as it is, within MaxFileSize.
func ReadBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, pathError(path, err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > MaxFileSize {
		return nil, tooLarge(path)
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if err != nil {
		return nil, pathError(path, err)
	}
	if len(data) > MaxFileSize {
		return nil, tooLarge(path)
	}
	return data, nil
}

// ReadFiles returns the documents of all the files, in order.
func ReadFiles(paths []string) ([]Document, error) {
	return collect(len(paths), func(i int) ([]Document, error) { return ReadFile(paths[i]) })
}

// ReadPath reads a file, or the YAML and JSON files directly in a folder.
func ReadPath(path string) ([]Document, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return ReadFile(path)
	}
	files, _, err := ListFolder(path)
	if err != nil {
		return nil, err
	}
	return ReadFiles(files)
}

// ListFolder returns the paths of the YAML and JSON files in dir, and of its
// subfolders, sorted. It leaves out hidden entries, such as .git, editors'
// lock files and the "._" files of macOS, and links to folders, which may loop.
func ListFolder(dir string) (files, folders []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, pathError(dir, err)
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			folders = append(folders, path)
		case HasExtension(path):
			if err := CheckRegular(path); err != nil {
				return nil, nil, err
			}
			files = append(files, path)
		}
	}
	return files, folders, nil
}

// CheckRegular refuses a pipe, socket or device, on which reading could wait for
// ever. It is for the paths that a folder or a file leads to; one that the user
// names may be a pipe. A path that is missing is left to its reader.
func CheckRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		return fmt.Errorf("%s is a pipe, socket or device, and not a file; move it out of the folder", path)
	}
	return nil
}

// HasExtension reports whether path ends in .yaml, .yml or .json, in any case.
func HasExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func pathError(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("read %s: %w; check the path", path, err)
}

func tooLarge(name string) error {
	return fmt.Errorf("%s is larger than the limit of %d MiB; split it into several files", name, MaxFileSize>>20)
}

// collect runs read(0) to read(n-1) on all cores and joins the results in
// order. Work is taken in order too, so the error is always the earliest.
func collect(n int, read func(int) ([]Document, error)) ([]Document, error) {
	results, errs := make([][]Document, n), make([]error, n)
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(runtime.GOMAXPROCS(0))
	// A goroutine for each small document would spend its time growing a stack.
	batch := max(1, min(n/(4*runtime.GOMAXPROCS(0)), 64))
	for start := 0; start < n && failed.Err() == nil; start += batch {
		group.Go(func() error {
			for i := start; i < min(start+batch, n); i++ {
				if results[i], errs[i] = read(i); errs[i] != nil {
					return errs[i]
				}
			}
			return nil
		})
	}
	_ = group.Wait() // That is the first error in time, not in order.
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return slices.Concat(results...), nil
}

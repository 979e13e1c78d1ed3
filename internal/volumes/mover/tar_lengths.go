package mover

import (
	"bufio"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"davit.dev/davit/internal/store/repo"
)

// tar reaches one file long after another, so an index could name what a file
// that was read before it lacks. A quick scan gives the lengths to cut them at.

// MeasureCommand lists the lengths of the files below dir, with the tools of GNU or BusyBox.
func MeasureCommand(dir string) []string {
	return []string{"find", dir + "/.", "-xdev", "-type", "f", "-exec", "stat", "-c", "%s %n", "{}", "+"}
}

// measure returns the files' lengths by their paths, or nil if the scan does not work.
func (s TarSource) measure(ctx context.Context) map[string]int64 {
	stream, stdout := io.Pipe()
	defer func() { _ = stream.Close() }()
	go func() { stdout.CloseWithError(s.Measure(ctx, stdout)) }()
	lengths, lines := map[string]int64{}, bufio.NewScanner(stream)
	for held := 0; lines.Scan(); {
		if held += nodeBytes + len(lines.Bytes()); held > maxTarBytes {
			return nil
		}
		size, file, _ := strings.Cut(lines.Text(), " ")
		_, name, below := strings.Cut(file, "/./")
		if length, err := strconv.ParseInt(size, 10, 64); err == nil && below {
			lengths[path.Join("/", name)] = length
		}
	}
	if lines.Err() != nil && len(lengths) == 0 { // A file that vanishes fails the command too.
		return nil
	}
	return lengths
}

// cameLater reports whether a file was made after the scan, and so waits for the next backup.
func (r *reading) cameLater(name string) bool {
	_, scanned := r.lengths[name]
	return r.lengths != nil && !scanned && r.earlier[name] == nil
}

// uncutGrowth returns the files that appeared or grew, if there are several and no scan to cut them by.
func (r *reading) uncutGrowth() (grown Problems) {
	if r.lengths != nil || r.earlier == nil {
		return grown
	}
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		if is, was := r.entries[name].node, r.earlier[name]; is.Type == repo.NodeFile && (was == nil || was.node.Size < is.Size) {
			grown.add(problemLine(name[1:], "grew, and the container has no find and stat to measure it with"))
		}
	}
	if grown.Count == 1 {
		return Problems{}
	}
	return grown
}

package tarball

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"davit.dev/davit/internal/model/report"
)

// Limits bound the work that an archive can cause.
type Limits struct {
	Entries int
	// EntryBytes and TotalBytes count unpacked bytes.
	EntryBytes, TotalBytes int64
}

// DefaultLimits admit a million objects from Velero, which stores each one
// twice. An API server accepts no object over 3 MiB.
var DefaultLimits = Limits{Entries: 2_000_000, EntryBytes: 16 << 20, TotalBytes: 16 << 30}

// endMarkSize is that of the two empty blocks that end a tar file.
const endMarkSize = 2 * 512

// walk calls visit with each entry of a tar file but its folders. The tar file
// may be gzipped. An entry's name is a clean, relative path.
func walk(ctx context.Context, packed io.Reader, limits Limits, visit func(*tar.Header, []byte) error) error {
	unpacked, err := unzip(packed)
	if err != nil {
		return unreadable(err)
	}
	_, zipped := unpacked.(*gzip.Reader)
	// Headers count too: the tar reader skips any number of extended ones unseen.
	stream := &io.LimitedReader{R: unpacked, N: limits.TotalBytes + 1}
	files, declared := tar.NewReader(stream), int64(0)
	for entries := 1; ctx.Err() == nil; entries++ {
		before := stream.N
		header, content, err := next(files, limits)
		// The tar reader takes a file that is cut between two entries for a whole one.
		if errors.Is(err, io.EOF) && !zipped && entries > 1 && before-stream.N < endMarkSize {
			err = io.ErrUnexpectedEOF
		} else if errors.Is(err, io.EOF) {
			// gzip verifies its checksum only at its own end.
			_, err = io.Copy(io.Discard, stream)
		}
		declared += int64(len(content))
		switch {
		case stream.N <= 0 || declared > limits.TotalBytes:
			return report.Refusef("it unpacks to more than the limit of %s; back up fewer namespaces at a time", report.Size(limits.TotalBytes))
		case err != nil || header == nil:
			return unreadable(err)
		case entries > limits.Entries:
			return report.Refusef("it has more than the limit of %d entries; back up fewer namespaces at a time", limits.Entries)
		case header.Typeflag == tar.TypeDir || header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if header.Name = strings.TrimPrefix(header.Name, "./"); !fs.ValidPath(header.Name) {
			return report.Refusef("its entry %.200q is not a plain path within the archive, so no backup tool wrote it", header.Name)
		}
		if err := visit(header, content); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func unzip(packed io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(packed)
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}

func next(files *tar.Reader, limits Limits) (*tar.Header, []byte, error) {
	header, err := files.Next()
	if err != nil {
		return nil, nil, err
	}
	if header.Typeflag != tar.TypeReg {
		return header, nil, nil
	}
	if header.Size > limits.EntryBytes {
		return nil, nil, report.Refusef("its entry %.200q has %s, over the limit of %s; no Kubernetes object is that large",
			header.Name, report.Size(header.Size), report.Size(limits.EntryBytes))
	}
	content := make([]byte, header.Size)
	if _, err := io.ReadFull(files, content); err != nil {
		// Wrapping would let an io.EOF pass for the archive's end.
		return nil, nil, fmt.Errorf("in %.200q: %s", header.Name, err.Error())
	}
	return header, content, nil
}

func unreadable(err error) error {
	if err == nil || report.IsRefusal(err) {
		return err
	}
	return report.Refusef("it is not a whole tar or tar.gz file (%w); download it again, and give the backup's .tar.gz itself", err)
}

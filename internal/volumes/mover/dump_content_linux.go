package mover

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"

	"github.com/klauspost/compress/zstd"
)

const (
	// minDump is more than a tool's messages, or the preamble of a dump that failed.
	minDump = 1 << 10
	// ampleDump is more than an archive of nothing takes, with its padding.
	ampleDump = 64 << 10
)

// holdsEnoughForADump judges a small file by its content, unpacked, and without the zeros that pad a tar.
func holdsEnoughForADump(file io.Reader) bool {
	content, err := unpack(bufio.NewReader(file))
	if err != nil {
		return false
	}
	defer func() { _ = content.Close() }()
	start, err := io.ReadAll(io.LimitReader(content, ampleDump))
	return err == nil && (len(start) == ampleDump || len(start)-bytes.Count(start, []byte{0}) >= minDump)
}

func unpack(file *bufio.Reader) (io.ReadCloser, error) {
	switch magic, err := file.Peek(4); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(file)
	case bytes.HasPrefix(magic, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(file)), nil
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(file), nil
}

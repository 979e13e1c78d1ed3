package manifest

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// Text returns data as UTF-8 with Unix line endings and no byte-order mark.
// The data is UTF-8, or UTF-16 that begins with such a mark.
func Text(name string, data []byte) ([]byte, error) {
	if len(data) > MaxFileSize {
		return nil, tooLarge(name)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save the file as UTF-8", name, err)
	}
	data = replace(data, "\r\n", "\n")
	data = replace(data, "\r", "\n")
	// Files joined with cat keep their marks, at the start of a line.
	data = replace(bytes.TrimLeft(data, byteOrderMark), "\n"+byteOrderMark, "\n")
	data = bytes.TrimSuffix(data, []byte{0x1a}) // the end-of-file mark of Windows' copy

	return data, checkText(name, data)
}

func checkText(name string, data []byte) error {
	at := func(offset int) Position { return Position{name, 1 + bytes.Count(data[:offset], []byte("\n"))} }
	if zero := bytes.IndexByte(data, 0); zero >= 0 {
		return at(zero).Errorf("this has a zero byte, so it is a binary file, UTF-32, or UTF-16 without a byte-order mark; " +
			"save the file as UTF-8")
	}
	if utf8.Valid(data) {
		return nil
	}
	_, valid, _ := transform.Bytes(encoding.UTF8Validator, data)
	return at(valid).Errorf("byte 0x%02x is not UTF-8 text; save the file as UTF-8", data[valid])
}

// replace is bytes.ReplaceAll without the copy when there is nothing to do.
func replace(data []byte, from, to string) []byte {
	if !bytes.Contains(data, []byte(from)) {
		return data
	}
	return bytes.ReplaceAll(data, []byte(from), []byte(to))
}

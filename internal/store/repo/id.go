package repo

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// ID is the SHA-256 hash that names a blob or a stored file.
type ID [sha256.Size]byte

// Hash returns the ID of data.
func Hash(data []byte) ID { return sha256.Sum256(data) }

// ParseID reads an ID from its 64 hexadecimal digits.
func ParseID(s string) (ID, error) {
	var id ID
	err := id.UnmarshalText([]byte(s))
	return id, err
}

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// Short returns the first eight digits, as restic shows them.
func (id ID) Short() string { return hex.EncodeToString(id[:4]) }

// IsZero reports whether id is unset.
func (id ID) IsZero() bool { return id == ID{} }

// Compare orders IDs by their bytes.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(id)) {
		if _, err := hex.Decode(id[:], text); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not an ID of 64 hexadecimal digits", text)
}

// BlobType tells file content from directory listings. The two never share a pack.
type BlobType uint8

// The values are those of a pack's header.
const (
	DataBlob BlobType = iota
	TreeBlob

	blobTypes = 2
)

func (t BlobType) String() string {
	if t == TreeBlob {
		return "tree"
	}
	return "data"
}

// MarshalText implements encoding.TextMarshaler.
func (t BlobType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *BlobType) UnmarshalText(text []byte) error {
	switch string(text) {
	case "data":
		*t = DataBlob
	case "tree":
		*t = TreeBlob
	default:
		return fmt.Errorf("unknown blob type %.20q", text)
	}
	return nil
}

// Limits on a blob's plaintext.
const (
	// MaxChunkSize is the format's largest chunk of a file.
	MaxChunkSize = 8 << 20
	// MaxBlobSize bounds every blob. It admits a directory of over a million entries.
	MaxBlobSize = 512 << 20
)

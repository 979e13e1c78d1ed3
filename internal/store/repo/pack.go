package repo

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/crypt"
)

// A pack is its sealed blobs, a sealed header that lists them, and the header's length.
const (
	lengthSize     = 4
	plainEntrySize = 1 + lengthSize + len(ID{})
	compressedFlag = 0b10
	// packOverhead is the size of a pack without any blob.
	packOverhead  = crypt.Overhead + lengthSize
	maxHeaderSize = 32 << 20
)

// packedBlob is a blob's place in a pack, as headers and index files give it.
type packedBlob struct {
	ID     ID       `json:"id"`
	Type   BlobType `json:"type"`
	Offset uint32   `json:"offset"`
	Length uint32   `json:"length"`
	// PlainLength is zero for a blob that is not compressed.
	PlainLength uint32 `json:"uncompressed_length"`
}

// packListing is the content of one pack.
type packListing struct {
	ID    ID           `json:"id"`
	Blobs []packedBlob `json:"blobs"`
}

// size is what the pack's file must measure.
func (p packListing) size() int64 {
	size := int64(packOverhead)
	for _, b := range p.Blobs {
		size += b.footprint()
	}
	return size
}

func (b packedBlob) end() int64 { return int64(b.Offset) + int64(b.Length) }

func (b packedBlob) size() int {
	if b.PlainLength != 0 {
		return int(b.PlainLength)
	}
	return int(b.Length) - crypt.Overhead
}

// footprint is what the blob adds to its pack's size.
func (b packedBlob) footprint() int64 {
	if b.PlainLength != 0 {
		return int64(b.Length) + int64(plainEntrySize) + lengthSize
	}
	return int64(b.Length) + int64(plainEntrySize)
}

func (b packedBlob) validate() error {
	if b.Length < crypt.Overhead || b.Length > 2*MaxBlobSize || b.PlainLength > MaxBlobSize || b.end() > math.MaxUint32 {
		return fmt.Errorf("blob %s has an impossible length or offset", b.ID.Short())
	}
	return nil
}

// open decrypts the blob's sealed bytes in place.
func (b packedBlob) open(key *crypt.Key, sealed []byte) (Chunk, error) {
	data, err := key.Open(sealed)
	if err != nil {
		return Chunk{}, fmt.Errorf("blob %s: %w", b.ID.Short(), err)
	}
	return Chunk{ID: b.ID, Size: b.size(), Compressed: b.PlainLength != 0, Data: data}, nil
}

// appendHeader completes a pack.
func appendHeader(pack []byte, key *crypt.Key, blobs []packedBlob) []byte {
	header := make([]byte, 0, len(blobs)*(plainEntrySize+lengthSize))
	for _, b := range blobs {
		if b.PlainLength == 0 {
			header = binary.LittleEndian.AppendUint32(append(header, byte(b.Type)), b.Length)
		} else {
			header = binary.LittleEndian.AppendUint32(append(header, byte(b.Type)|compressedFlag), b.Length)
			header = binary.LittleEndian.AppendUint32(header, b.PlainLength)
		}
		header = append(header, b.ID[:]...)
	}
	return binary.LittleEndian.AppendUint32(key.Seal(pack, header), uint32(len(header)+crypt.Overhead))
}

// parseHeader reads a decrypted header, whose blobs must fill bodySize exactly.
func parseHeader(header []byte, bodySize int64) ([]packedBlob, error) {
	blobs := make([]packedBlob, 0, len(header)/plainEntrySize)
	var offset int64
	for len(header) > 0 {
		kind, size := header[0], plainEntrySize
		if kind > compressedFlag|byte(TreeBlob) {
			return nil, fmt.Errorf("the header has the unknown blob type %d", kind)
		}
		compressed := kind&compressedFlag != 0
		if compressed {
			size += lengthSize
		}
		if len(header) < size {
			return nil, errors.New("the header ends inside an entry")
		}
		b := packedBlob{
			ID:     ID(header[size-len(ID{}) : size]),
			Type:   BlobType(kind &^ compressedFlag),
			Offset: uint32(offset),
			Length: binary.LittleEndian.Uint32(header[1:]),
		}
		if compressed {
			b.PlainLength = binary.LittleEndian.Uint32(header[1+lengthSize:])
		}
		if err := b.validate(); err != nil {
			return nil, err
		}
		blobs, offset, header = append(blobs, b), b.end(), header[size:]
	}
	if offset != bodySize {
		return nil, fmt.Errorf("the header lists %d bytes of blobs, but there are %d", offset, bodySize)
	}
	return blobs, nil
}

// trailerSize reads from a pack's last bytes how many of them its header and length take.
func trailerSize(tail []byte, packSize int64) (int, error) {
	if len(tail) < packOverhead {
		return 0, errors.New("the file is too short to be a pack")
	}
	size := int64(binary.LittleEndian.Uint32(tail[len(tail)-lengthSize:])) + lengthSize
	if size < packOverhead || size > min(packSize, maxHeaderSize) {
		return 0, errors.New("the header's length is impossible")
	}
	return int(size), nil
}

// parsePack lists a pack's blobs from a tail of it that includes the header.
func parsePack(key *crypt.Key, tail []byte, packSize int64) ([]packedBlob, error) {
	size, err := trailerSize(tail, packSize)
	if err != nil {
		return nil, err
	}
	if size > len(tail) {
		return nil, errors.New("the header's length is impossible")
	}
	header, err := key.Open(slices.Clone(tail[len(tail)-size : len(tail)-lengthSize]))
	if err != nil {
		return nil, fmt.Errorf("header: %w", err)
	}
	return parseHeader(header, packSize-int64(size))
}

// readHeader lists a stored pack's blobs, usually with one small request.
func (r *Repository) readHeader(ctx context.Context, pack storedFile) ([]packedBlob, error) {
	const guess = 16 << 10
	f := fileOf(backend.Pack, pack.id)
	if pack.size < packOverhead {
		return nil, Damage{f, errors.New("the file is too short to be a pack")}
	}
	tail := make([]byte, min(pack.size, guess))
	if err := r.store.ReadAt(ctx, f, tail, pack.size-int64(len(tail))); err != nil {
		return nil, readError(f, err)
	}
	if size, err := trailerSize(tail, pack.size); err == nil && size > len(tail) {
		tail = make([]byte, size)
		if err := r.store.ReadAt(ctx, f, tail, pack.size-int64(size)); err != nil {
			return nil, readError(f, err)
		}
	}
	blobs, err := parsePack(r.key, tail, pack.size)
	if err != nil {
		return nil, Damage{f, err}
	}
	return blobs, nil
}

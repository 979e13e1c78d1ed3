package mover

import (
	"bytes"
	"math/bits"
	"sync"

	"davit.dev/davit/internal/store/repo"
)

// The format has no holes, so a run of zeros is stored as chunks whose sizes
// are powers of two. There are so few of those that a restore knows them by ID.

// zeroBytes is never written, so it takes no memory.
var zeroBytes [repo.MaxChunkSize]byte

// zeroIDs[k] returns the ID of 1<<k zeros.
var zeroIDs = func() (ids []func() repo.ID) {
	for size := 1; size <= len(zeroBytes); size <<= 1 {
		ids = append(ids, sync.OnceValue(func() repo.ID { return repo.Hash(zeroBytes[:size]) }))
	}
	return ids
}()

// resticHole is the chunk by which `restic restore --sparse` knows a sparse file.
const resticHole = 512 << 10

// splitZeros yields the chunk sizes that make up length zeros.
func splitZeros(length int64, yield func(size int) error) error {
	for limit := int64(resticHole); length > 0; limit = repo.MaxChunkSize {
		size := int64(1) << (bits.Len64(uint64(min(length, limit))) - 1)
		if err := yield(int(size)); err != nil {
			return err
		}
		length -= size
	}
	return nil
}

// zeroID returns the ID of size zeros, if splitZeros can yield that size.
func zeroID(size int) (repo.ID, bool) {
	if size > len(zeroBytes) || bits.OnesCount(uint(size)) != 1 {
		return repo.ID{}, false
	}
	return zeroIDs[bits.TrailingZeros(uint(size))](), true
}

func allZero(b []byte) bool { return bytes.Equal(b, zeroBytes[:len(b)]) }

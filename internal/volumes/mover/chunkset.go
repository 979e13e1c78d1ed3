package mover

import (
	"sync"

	"davit.dev/davit/internal/store/repo"
)

// worthRemembering is the size below which a repeated chunk is simply sent
// again. davit still stores it once.
const worthRemembering = 64 << 10

// chunkSet holds the chunks that a mover may refer to, and in davit their
// sizes. Half an ID is as hard to match as it needs to be, in half the memory.
type chunkSet struct {
	mu    sync.RWMutex
	sizes map[[16]byte]uint32
}

func (s *chunkSet) add(id repo.ID, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sizes == nil {
		s.sizes = map[[16]byte]uint32{}
	}
	s.sizes[[16]byte(id[:])] = uint32(size)
}

// remember adds chunks whose sizes will not be asked for.
func (s *chunkSet) remember(ids ...repo.ID) {
	for _, id := range ids {
		s.add(id, 0)
	}
}

func (s *chunkSet) find(id repo.ID) (size int, found bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	n, found := s.sizes[[16]byte(id[:])]
	return int(n), found
}

package mover

import (
	"math/rand/v2"

	"davit.dev/davit/internal/store/repo"
)

// The format lets a writer cut files anywhere. These sizes average 1 MiB.
const (
	minChunk = 512 << 10
	maxChunk = 4 << 20
	cutMask  = uint64(1<<19-1) << 45
	// gearWindow is how many bytes the hash depends on.
	gearWindow = 64
)

// gear is the table of a gear hash, which finds content-defined boundaries with
// a shift and an add per byte. Changing it, or the sizes above, would make the
// next backup store every changed file in full.
type gear [256]uint64

// newGear seeds the table per repository, so that chunk sizes do not betray
// known files to whoever can list the store.
func newGear(seed repo.ID) *gear {
	var g gear
	random := rand.NewChaCha8(seed)
	for i := range g {
		g[i] = random.Uint64()
	}
	return &g
}

// cut returns the first boundary in data past from, or 0. from is at least gearWindow.
func (g *gear) cut(data []byte, from int) int {
	var hash uint64
	for _, b := range data[from-gearWindow : from] {
		hash = hash<<1 + g[b]
	}
	for i, b := range data[from:] {
		hash = hash<<1 + g[b]
		if hash&cutMask == 0 {
			return from + i + 1
		}
	}
	return 0
}

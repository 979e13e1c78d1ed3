package rsync

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

// A checksum is the XXH128 of a file, as rsync itself uses. It is zero for a
// file that has vanished.
type checksum [16]byte

const hashWorkers = 4

// A hasher is what one worker reuses from file to file.
type hasher struct {
	state xxh3.Hasher
	buf   [256 << 10]byte
}

var hashers = sync.Pool{New: func() any { return new(hasher) }}

func checksums(ctx context.Context, root string, paths []string) ([]checksum, error) {
	sums := make([]checksum, len(paths))
	workers, ctx := errgroup.WithContext(ctx)
	for worker := range hashWorkers {
		workers.Go(func() (err error) {
			h := hashers.Get().(*hasher)
			defer hashers.Put(h)
			for i := worker; i < len(paths); i += hashWorkers {
				if !filepath.IsLocal(paths[i]) {
					return fmt.Errorf("%q is outside the volume", paths[i])
				}
				if sums[i], err = h.file(ctx, filepath.Join(root, paths[i])); err != nil && !vanished(err) {
					return pathError(paths[i], err)
				}
			}
			return nil
		})
	}
	return sums, workers.Wait()
}

func (h *hasher) file(ctx context.Context, name string) (checksum, error) {
	h.state.Reset()
	err := readRegular(name, h.buf[:], func(data []byte) error {
		_, _ = h.state.Write(data)
		return ctx.Err()
	})
	if err != nil {
		return checksum{}, err
	}
	return h.state.Sum128().Bytes(), nil
}

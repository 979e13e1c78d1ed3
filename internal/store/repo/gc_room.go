package repo

import (
	"context"
	"errors"
	"math"
	"syscall"

	"davit.dev/davit/internal/store/backend"
)

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) }

// runMakingRoom is run, which on a full store frees what it can without a
// write and begins again, for as long as that gains something.
//
// It then departs from the order of writes: until the clean-up is through, the
// index names blobs that are gone. No snapshot needs them, and no davit relies
// on a pack that is missing or short.
func (c *collector) runMakingRoom(ctx context.Context) error {
	least, hollowed := int64(math.MaxInt64), false
	for {
		full := c.run(ctx)
		if !isFull(full) || c.plan == nil || c.options.DryRun {
			return full
		}
		if err := c.removePacks(ctx, c.plan.drop, &c.result.PacksDeleted); err != nil {
			return err
		}
		switch size := storedSize(c.plan.keep) + storedSize(c.plan.repack); {
		case size < least:
			least = size
		case hollowed:
			return full
		default:
			hollowed = true
			if err := c.hollow(ctx); errors.Is(err, errors.ErrUnsupported) {
				return full
			} else if err != nil {
				return err
			}
		}
		// restic passes over an empty lock, and there may be room for a real one.
		if err := c.lockIn(ctx).refreshIfOlder(ctx, 0); errors.Is(err, ErrLockLost) {
			return err
		}
		c.Repository = c.reopen()
	}
}

func storedSize(packs []*packPlan) (size int64) {
	for _, pack := range packs {
		size += pack.stored
	}
	return size
}

// hollow frees the unused parts of a few packs in place, to have room to repack them.
func (c *collector) hollow(ctx context.Context) error {
	const worthwhile, enough = 16 << 10, 2 * uploaders * packCapacity
	var freed int64
	for _, pack := range c.plan.repack {
		// The header goes too, so only the index says what the pack holds.
		if freed >= enough || !pack.listed || pack.deadSize() < worthwhile {
			continue
		}
		keep := make([]backend.Range, len(pack.live))
		var end int64
		for i, b := range pack.live {
			keep[i], end = backend.Range{Start: int64(b.Offset), End: b.end()}, max(end, b.end())
		}
		if err := c.confirmLock(ctx); err != nil {
			return err
		}
		hollow := func(ctx context.Context) error { return c.store.Hollow(ctx, fileOf(backend.Pack, pack.ID), keep) }
		if err := c.lockIn(ctx).fenced(ctx, hollow); err != nil {
			return err
		}
		freed += pack.deadSize()
		c.result.FreedBytes += pack.stored - end
	}
	return nil
}

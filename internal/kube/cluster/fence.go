package cluster

import "context"

type fenceKey struct{}

// Fenced has each write under ctx ask check first, and fail with its error. The
// fence outlasts context.WithoutCancel, so it also holds for tidying up.
func Fenced(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, check)
}

// Unfenced lifts the fence, for writes to what is this run's alone, such as its movers.
func Unfenced(ctx context.Context) context.Context { return context.WithValue(ctx, fenceKey{}, nil) }

func checkFence(ctx context.Context) error {
	if check, fenced := ctx.Value(fenceKey{}).(func() error); fenced {
		return check()
	}
	return nil
}

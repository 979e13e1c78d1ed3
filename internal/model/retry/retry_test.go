package retry

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestUntilGoesOnAtTheLongestPauseAndKeepsTheCause(t *testing.T) {
	lost, own := errors.New("lost"), errors.New("own")
	for _, returned := range []error{nil, own} {
		ctx, cancel := context.WithCancelCause(t.Context())
		calls, want := 0, lost
		err := Until(ctx, Doubling(time.Microsecond, 2*time.Microsecond), func() (bool, error) {
			if calls++; calls < 10 {
				return false, nil
			}
			cancel(lost)
			return false, returned
		})
		if returned != nil {
			want = returned
		}
		if calls != 10 || !errors.Is(err, want) {
			t.Errorf("%d calls ended with %v, want %v", calls, err, want)
		}
	}
}

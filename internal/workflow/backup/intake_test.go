package backup

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"davit.dev/davit/internal/model/object"
)

func TestIntakeHoldsLittleAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, large := newIntake(), &object.Object{Raw: make([]byte, maxBacklog/4)}
		var accepted, stored atomic.Int32
		for range 10 {
			go func() {
				if in.add(t.Context(), large) == nil {
					accepted.Add(1)
				}
			}()
		}
		if synctest.Wait(); accepted.Load() != 4 {
			t.Errorf("held %d objects before the repository was open", accepted.Load())
		}
		err := in.open(func(*object.Object) error {
			stored.Add(1)
			return nil
		})
		if synctest.Wait(); err != nil || accepted.Load() != 10 || stored.Load() != 10 {
			t.Errorf("accepted %d objects and stored %d, with %v", accepted.Load(), stored.Load(), err)
		}
	})
}

package repository

import (
	"testing"
)

func TestBandwidthsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]bandwidthFlag{"0": 0, "100": 100 << 10, "20MiB": 20 << 20, "1.5Gi": 3 << 29, "5MB/s": 5e6, "2k": 2000} {
		var got bandwidthFlag
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q = %d, %v; want %d", text, got, err, want)
		}
	}
}

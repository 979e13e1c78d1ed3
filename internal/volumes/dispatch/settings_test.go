package dispatch

import (
	"testing"
)

func TestMoversAreTrustedOnlyWhenAResourceSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		field *bool
		want  bool
	}{"absent": {nil, false}, "false": {new(false), false}, "true": {new(true), true}} {
		if trusted := (Settings{TrustMovers: c.field}).Trusted(); trusted != c.want {
			t.Errorf("with trustMovers %s, got %t", name, trusted)
		}
	}
}

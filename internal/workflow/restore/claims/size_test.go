package claims

import (
	"testing"
)

func TestANewClaimIsSizedForItsData(t *testing.T) {
	const mi = mebibyte
	for name, test := range map[string]struct {
		sizing
		want int64
	}{
		"little data keeps the request":             {sizing{request: 1024 * mi, capacity: 4096 * mi, bytes: 40 * mi, sameClass: true}, 1024 * mi},
		"a volume larger than its claim":            {sizing{request: 16 * mi, capacity: 128 * mi, bytes: 40 * mi, sameClass: true}, 128 * mi},
		"data that only the larger volume held":     {sizing{request: 16 * mi, capacity: 32 * mi, bytes: 14 * mi, sameClass: true}, 32 * mi},
		"a share that reports its whole server":     {sizing{request: 16 * mi, capacity: 1 << 40, bytes: 64 * mi}, 192 * mi},
		"a full volume of the same class":           {sizing{request: 100 * mi, capacity: 100 * mi, bytes: 92 * mi, sameClass: true}, 100 * mi},
		"a full volume of another class":            {sizing{request: 100 * mi, capacity: 100 * mi, bytes: 92 * mi}, 131 * mi},
		"a small claim of another class":            {sizing{request: mi, capacity: mi, bytes: 100, files: 1}, mi},
		"a class that enforces no size":             {sizing{request: mi, capacity: mi, bytes: 64 * mi, sameClass: true, sameCluster: true}, mi},
		"a class of that name in another cluster":   {sizing{request: mi, capacity: mi, bytes: 64 * mi, sameClass: true}, 96 * mi},
		"many small files":                          {sizing{request: 64 * mi, capacity: 64 * mi, files: 16 << 10}, 96 * mi},
		"a block device that was larger than asked": {sizing{request: 16 * mi, capacity: 64 * mi, bytes: 64 * mi, block: true}, 64 * mi},
		"a block device needs no overhead":          {sizing{request: 64 * mi, capacity: 64 * mi, bytes: 64 * mi, block: true}, 64 * mi},
	} {
		if got := test.size(); got != test.want {
			t.Errorf("%s: got %s, want %s", name, inMebibytes(got), inMebibytes(test.want))
		}
	}
}

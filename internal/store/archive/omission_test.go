package archive

import (
	"encoding/json"
	"testing"

	"davit.dev/davit/internal/model/capture"
)

func TestAVolumeThatWasLeftOutIsToldFromOneThatFailed(t *testing.T) {
	t.Parallel()
	for stored, want := range map[string]capture.Omission{
		`{"record": {"method": "none", "leftOut": "opted-out"}}`:                                                  capture.OptedOut,
		`{"record": {"method": "none"}, "reason": "pod db lists it in backup.velero.io/backup-volumes-excludes"}`: capture.OptedOut,
		`{"record": {"method": "none"}, "reason": "the claim is not bound, so it has no data"}`:                   capture.Unbound,
		`{"record": {"method": "none"}, "reason": "--snapshot-volumes is false"}`:                                 capture.ObjectsOnly,
		`{"record": {"method": "none"}, "error": "the claim has lost its volume"}`:                                "",
		`{"record": {"method": "live"}, "stored": true}`:                                                          "",
	} {
		var v Volume
		if err := json.Unmarshal([]byte(stored), &v); err != nil || v.LeftOut() != want {
			t.Errorf("%s: got %q, %v; want %q", stored, v.LeftOut(), err, want)
		}
	}
}

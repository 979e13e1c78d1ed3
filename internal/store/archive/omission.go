package archive

import (
	"strings"

	"davit.dev/davit/internal/model/capture"
)

// LeftOut says why the backup rightly has no data of the claim. It is "" where
// data is stored, or was due and is missing.
func (v Volume) LeftOut() capture.Omission {
	switch {
	case v.Stored || v.Error != "" || v.Record.Method != capture.None:
		return ""
	case v.Record.LeftOut != "":
		return v.Record.LeftOut
	// A record without that field has only its reason.
	case strings.Contains(v.Reason, "not bound"):
		return capture.Unbound
	case strings.Contains(v.Reason, "backup-volumes-excludes"):
		return capture.OptedOut
	}
	return capture.ObjectsOnly
}

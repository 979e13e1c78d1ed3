package report

import (
	"slices"

	"davit.dev/davit/internal/model/object"
)

// AllowAsFor accepts for part, such as a pod's volume, the codes that are by now
// accepted for any of the objects that it belongs to.
func (r *Report) AllowAsFor(part object.Key, wholes ...object.Key) {
	var codes []Code
	r.mu.Lock()
	for a := range r.allowed {
		if slices.Contains(wholes, a.key) {
			codes = append(codes, a.code)
		}
	}
	r.mu.Unlock()
	r.allow(part, codes)
}

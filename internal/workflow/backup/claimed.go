package backup

import (
	"slices"
	"sync"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// claimedData finds the selected claims on buckets and databases, whose data no backup holds.
type claimedData struct {
	mu     sync.Mutex
	claims []object.Key
}

// note may be called from several goroutines.
func (c *claimedData) note(o *object.Object) {
	// Only a claim that has its resource shows a policy. A repository is no data of the app's.
	if !o.Key.Is(object.ManagedResourceClaim) || o.Get("status.reclaimPolicy").Str == "" || o.Get("status.holdsRepository").Bool() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.claims = append(c.claims, o.Key)
}

func (c *claimedData) findings() (gaps report.Findings) {
	slices.SortFunc(c.claims, object.Key.Compare)
	for _, claim := range c.claims {
		gaps = append(gaps, report.ClaimedDataLeftOut.On(claim, "the data in the bucket or database of %s is not in the backup", claim.Short()).
			Remedyf("back it up by other means, and annotate the claim with %s=%s", report.AllowAnnotation, report.ClaimedDataLeftOut))
	}
	return gaps
}

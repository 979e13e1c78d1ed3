package retention

import (
	"slices"
	"testing"
	"time"

	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
)

func TestAScheduleCountsItsOwnAndWhatItTookOver(t *testing.T) {
	series, former := archive.ScheduleSeries("shop/nightly"), archive.ScheduleSeries("old-shop/nightly")
	start, alias := time.Now().Add(-30*day), archive.ClusterAlias("new")
	var backups []archive.Info
	for i, b := range []archive.Info{
		{Name: "inherited", Series: former, ClusterID: "old"},
		{Name: "after-the-takeover", Series: former, ClusterID: "old"},
		{Name: "rehearsed", Series: series, ClusterID: "scratch"},
		{Name: "from-one-address", Series: series, Scope: "a"},
		{Name: "from-another", Series: series, Scope: "b"},
		{Name: "by-an-admin", Series: series, ClusterID: "new"},
		{Name: "newest", Series: series, ClusterID: alias},
	} {
		b.ID, b.Status, b.Time = repo.Hash([]byte(b.Name)), report.Complete, start.AddDate(0, 0, i)
		backups = append(backups, b)
	}
	lineage := archive.Lineage{Series: series, Cluster: alias, Predecessors: archive.Predecessors{{Cluster: "old", Series: former, Until: start}}}
	var deleted []string
	for _, d := range plan(backups, Options{Policy: Policy{KeepLast: 1}, Series: series, Clusters: []string{alias, ""}, Lineage: lineage}) {
		if d.Action == report.Delete {
			deleted = append(deleted, d.Name)
		}
	}
	if want := []string{"inherited", "by-an-admin"}; !slices.Equal(deleted, want) {
		t.Errorf("deleted %q, want %q", deleted, want)
	}
}

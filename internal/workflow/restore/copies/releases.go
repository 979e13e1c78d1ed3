package copies

import (
	"slices"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/relation"
	"davit.dev/davit/internal/model/release"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/inert"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/target"
)

// Records returns the Helm release records that HoldReleases must see.
func (r Rules) Records(items []*draft.Item) []*draft.Item {
	return slices.DeleteFunc(slices.Clone(items), func(it *draft.Item) bool {
		return it.Skip != "" || !release.IsRecord(it.Source) || it.Key == it.Source.Key
	})
}

// HoldReleases makes what Helm stores of a copy as inert as its objects. Its error is a refusal.
func (r Rules) HoldReleases(d *draft.Draft, records []*draft.Item, live target.Lookup) error {
	releases := map[relation.Release][]*draft.Item{}
	for _, it := range records {
		name, _ := relation.RecordedRelease(it.Source)
		releases[name] = append(releases[name], it)
	}
	restored := func(key object.Key) bool { return d.Item(key) != nil && d.Item(key).Skip == "" }
	for _, items := range releases {
		stored := make([]inert.Copy, len(items))
		for i, it := range items {
			stored[i] = inert.Copy{Original: it.Source, Desired: it.Object, Live: live(it.Key), Activated: r.Activate}
		}
		held, err := inert.HoldRelease(stored, r.classesOf(items[0]), restored)
		if err != nil {
			return report.Refuse(err)
		}
		for i, it := range items {
			it.IfCreated, it.IfKept = append(it.IfCreated, held[i].Findings...), append(it.IfKept, held[i].Findings...)
			if it.Object = held[i].Object; held[i].Activates {
				it.Policy = plan.Update
			}
		}
	}
	return nil
}

package copies

import (
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/inert"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/restoretest"
)

func TestWhenAScheduleIsHeld(t *testing.T) {
	const schedule = "{apiVersion: davit.dev/v1alpha1, kind: Schedule, metadata: {name: nightly, namespace: shop}, spec: {schedule: '@daily'}}"
	home := archive.ClusterAlias("source")
	for name, c := range map[string]struct {
		Rules
		suspended bool
		said      string
	}{
		"at home":           {Rules: Rules{SourceID: "source", TargetAlias: home}},
		"elsewhere":         {Rules: Rules{SourceID: "source", TargetAlias: "other"}, suspended: true, said: "warning schedule-held"},
		"of unknown origin": {suspended: true, said: "warning schedule-held"},
		"taken over":        {Rules: Rules{SourceID: "source", Activate: []inert.Class{inert.Schedules}}, said: "note schedule-taken-over"},
		"moved":             {Rules: Rules{SourceID: "source", Move: true}, said: "note schedule-taken-over"},
	} {
		d := restoretest.Draft(t, draft.Route{}, schedule)
		_, err := c.Hold(c.Find(d.Items), restoretest.Live(t))
		it := d.Restored(object.Schedule)[0]
		if said := restoretest.Said(it.IfCreated); err != nil || it.Object.Get("spec.suspend").Bool() != c.suspended || said != c.said {
			t.Errorf("%s: got %s, %q, %v", name, it.Object.Get("spec"), said, err)
		}
	}
}

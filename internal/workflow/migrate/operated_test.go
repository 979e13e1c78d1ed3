package migrate

import (
	"errors"
	"io"
	"net/url"
	"reflect"
	"testing"
	"time"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
	"davit.dev/davit/internal/workflow/migrate/record"
)

var (
	database   = object.Key{Group: "example.com", Kind: "Database", Namespace: "shop", Name: "orders"}
	noon       = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	justSent   = record.InFlight{Keys: []object.Key{database}}
	seenAtNoon = record.InFlight{Keys: []object.Key{database}, NoticedAt: noon}
)

func TestWhichCreatesACutoverLeavesInFlight(t *testing.T) {
	denied := errors.New("denied")
	for name, c := range map[string]struct {
		earlier, want record.InFlight
		step          plan.Step
	}{
		"about to be sent":         {want: justSent},
		"created":                  {step: plan.Step{UID: "1"}},
		"turned down":              {step: plan.Step{Err: denied}},
		"unanswered":               {step: plan.Step{Err: &url.Error{Err: io.EOF}}, want: justSent},
		"sent once more":           {earlier: seenAtNoon, want: justSent},
		"created by a later try":   {earlier: seenAtNoon, step: plan.Step{UID: "1"}},
		"a later try, turned down": {earlier: seenAtNoon, step: plan.Step{Err: denied}, want: seenAtNoon},
	} {
		c.step.Key, c.step.Action = database, report.Create
		if got := inFlight(c.earlier, []*plan.Step{&c.step}); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestWhichCreatesARollbackCannotRuleOut(t *testing.T) {
	for name, c := range map[string]struct {
		recorded, want record.InFlight
		found          cluster.Found
		after          time.Duration
	}{
		"none":                 {},
		"arrived":              {recorded: justSent, found: cluster.Found{Object: new(object.Object)}},
		"absent":               {recorded: justSent, want: seenAtNoon},
		"unreadable":           {recorded: justSent, found: cluster.Found{Err: io.EOF}, want: seenAtNoon},
		"absent soon after":    {recorded: seenAtNoon, after: requestTimeout, want: seenAtNoon},
		"absent for very long": {recorded: seenAtNoon, after: requestTimeout + time.Second},
	} {
		got := stillInFlight(c.recorded, map[object.Key]cluster.Found{database: c.found}, noon.Add(c.after))
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

package report

import (
	"errors"
	"fmt"
	"testing"
)

func TestASettingPrintsAsItsFlag(t *testing.T) {
	for setting, want := range map[Setting]string{
		"prune":                         "--prune",
		"moverCpuLimit":                 "--mover-cpu-limit",
		"confirm":                       "--yes",
		"existingResourcePolicy=update": "--existing-resource-policy=update",
		"includeNamespaces=*":           "--include-namespaces='*'",
		"step=rollback":                 "`davit migrate rollback`",
	} {
		if got := setting.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestASpellingChangesOnlyTheSettingsThatWereNamed(t *testing.T) {
	fields := Spelling(func(s Setting) string { return "spec." + s.Field() })
	cause := Refusef("%s needs %s", Setting("pruneVolumes"), Setting("prune"))
	err := fmt.Errorf("hook 'flush --timeout 5': %w", errors.Join(cause))
	if got, want := fields.Error(err), "hook 'flush --timeout 5': spec.pruneVolumes needs spec.prune"; got != want {
		t.Errorf("got %s", got)
	}
	found := Findings{RunFailed.Newf("%v", err).Remedyf("give %s", Setting("confirm"))}
	if got := fields.Findings(found)[0]; got.Message != fields.Error(err) || got.Remedy != "give spec.confirm" || found[0].Remedy != "give --yes" {
		t.Errorf("got %s from %s", got, found[0])
	}
}

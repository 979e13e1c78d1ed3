package migrate

import (
	"errors"
	"slices"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/scope"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/settings"
	"davit.dev/davit/internal/workflow/schedules"
)

func TestTheEnvironmentsMoverImageNeverOverridesAChosenOne(t *testing.T) {
	for _, c := range []struct {
		recorded                     record.Spec
		environment, requested, want string
	}{
		{record.Spec{}, "default", "", "default"},
		{record.Spec{DefaultMoverImage: "earlier"}, "", "", "earlier"},
		{record.Spec{DefaultMoverImage: "earlier"}, "upgraded", "", "upgraded"},
		{record.Spec{MoverImage: "chosen"}, "default", "", "chosen"},
		{record.Spec{MoverImage: "chosen"}, "default", "named", "named"},
	} {
		request := new(v1alpha1.Migration)
		request.Spec.MoverImage = c.requested
		given, choicesErr := choicesOf(workflow.Env{MoverImage: c.environment}, request.Spec)
		got, err := tune(settings.Shared{}, c.recorded.With(given), request)
		if err := errors.Join(choicesErr, err); err != nil || got.config.Movers.MoverImage != c.want {
			t.Errorf("%+v: uses %q, %v", c, got.config.Movers.MoverImage, err)
		}
	}
}

func TestPullSecretsAreRememberedLikeTheImage(t *testing.T) {
	for want, recorded := range map[string]record.Spec{
		"chosen": {MoverPullSecrets: []string{"chosen"}}, "default": {DefaultMoverPullSecrets: []string{"earlier"}},
	} {
		request := new(v1alpha1.Migration)
		given, choicesErr := choicesOf(workflow.Env{MoverPullSecrets: []string{"default"}}, request.Spec)
		got, err := tune(settings.Shared{}, recorded.With(given), request)
		if err := errors.Join(choicesErr, err); err != nil || !slices.Equal(got.config.Movers.MoverImagePullSecrets, []string{want}) {
			t.Errorf("%+v: uses %q, %v", recorded, got.config.Movers.MoverImagePullSecrets, err)
		}
	}
}

func TestOnlyAPlanRecordsARehearsal(t *testing.T) {
	spec := record.Spec{Settings: map[string]string{"rsync-opt-extras": "--compress", "rsync-streams": "2"}}
	for step, want := range map[v1alpha1.MigrationStep]string{v1alpha1.StepPlan: "--dry-run", v1alpha1.StepCutover: "--compress"} {
		request := &v1alpha1.Migration{Spec: v1alpha1.MigrationSpec{Step: step, Transfer: v1alpha1.Transfer{RsyncOptExtras: new("--dry-run")}}}
		got, err := tune(settings.Shared{}, spec, request)
		if err != nil {
			t.Fatal(err)
		}
		if !got.config.Rsync.DryRun() || got.config.Rsync.Streams != 2 || *got.remembered.RsyncOptExtras != want {
			t.Errorf("a %s runs with %+v, and records %v", step, got.config.Rsync, settings.Text(got.remembered))
		}
	}
}

func TestARecordedSelectionOutlivesTheOperator(t *testing.T) {
	rules := scope.Rules{Filter: scope.Filter{ExcludeResources: []string{"secrets", "backups.davit.dev", "schedules.davit.dev"}}}
	got := withoutAbsentKinds(rules, object.NewCatalog([]object.Resource{schedules.Kind.Resource}))
	if want := []string{"secrets", "schedules.davit.dev"}; !slices.Equal(got.Filter.ExcludeResources, want) {
		t.Errorf("got %q", got.Filter.ExcludeResources)
	}
}

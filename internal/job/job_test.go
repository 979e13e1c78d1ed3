package job

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/workflow"
)

func decoded[T any](t *testing.T, spec string) *T {
	t.Helper()
	request := new(T)
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: shop}, spec: "+spec+"}"), request); err != nil {
		t.Fatal(err)
	}
	return request
}

func TestAFaultyRequestIsRefusedByItsFieldBeforeAnythingRuns(t *testing.T) {
	for want, request := range map[string]Request{
		"spec.ttl":                    decoded[v1alpha1.Backup](t, "{ttl: soon}"),
		"spec.allow":                  decoded[v1alpha1.Backup](t, "{allow: [run-failed]}"),
		"spec.cancel":                 decoded[v1alpha1.Backup](t, "{cancel: true}"),
		"spec.moverMemoryLimit":       decoded[v1alpha1.Sync](t, "{action: delete, moverMemoryLimit: much}"),
		"spec.fromBackup":             decoded[v1alpha1.Restore](t, "{}"),
		"spec.pruneVolumes":           decoded[v1alpha1.Restore](t, "{fromBackup: b, pruneVolumes: true}"),
		"spec.existingResourcePolicy": decoded[v1alpha1.Restore](t, "{fromBackup: b, existingResourcePolicy: always}"),
		"spec.timeout":                decoded[v1alpha1.Migration](t, "{timeout: soon}"),
		"spec.stunnelPodCpuLimits":    decoded[v1alpha1.Migration](t, "{stunnelPodCpuLimits: much}"),
		"NAMESPACE/CLAIM":             decoded[v1alpha1.Migration](t, "{skipVolumes: [data]}"),
		"is no size":                  decoded[v1alpha1.Migration](t, `{claimSizes: {shop/data: "0"}}`),
	} {
		// With no cluster and no repository, a run that began would panic.
		result, err := Run(t.Context(), workflow.Env{}, request)
		_, status := request.Run()
		if !report.IsRefusal(err) || result.Common().Status != report.Refused || len(status.Findings) != 1 ||
			status.Findings[0].Code != string(report.RunRefused) || !strings.Contains(status.Findings[0].Message, want) {
			t.Errorf("want a refusal about %s, got %v and %+v", want, err, status.Findings)
		}
	}
}

func TestSettingsAreSpeltAsTheFieldsThatAKindHas(t *testing.T) {
	spelling := FieldSpelling(&v1alpha1.Migration{})
	for setting, want := range map[report.Setting]string{
		"overwrite":                     "spec.overwrite",
		"existingResourcePolicy=update": "spec.existingResourcePolicy: update",
		"excludeResources=a,b":          `spec.excludeResources: ["a", "b"]`,
		"step=rollback":                 "a Migration with spec.step: rollback",
		"noUndo":                        "--no-undo",
	} {
		if got := spelling(setting); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACancelledRunSaysWhy(t *testing.T) {
	other := errors.New("the disk is full")
	for _, c := range []struct{ work, want error }{{nil, nil}, {context.Canceled, ErrCancelled}, {other, other}} {
		ctx, cancel := context.WithCancelCause(t.Context())
		err := within(ctx, workflow.Env{}, func(context.Context, workflow.Env) error {
			cancel(ErrCancelled)
			return c.work
		})
		if !errors.Is(err, c.want) {
			t.Errorf("work that ended with %v gave %v", c.work, err)
		}
	}
}

func TestAResumedRunThatCannotBeginNamesItsCauseOnce(t *testing.T) {
	down, opened := errors.New("the store is down"), 0
	request := decoded[v1alpha1.Backup](t, "{}")
	request.Status.Attempts = 2
	_, err := Run(t.Context(), workflow.Env{RunID: "run", Repository: workflow.NewRepository(func(context.Context, workflow.Access) (*repo.Repository, error) {
		opened++
		return nil, down
	})}, request)
	if !errors.Is(err, down) || opened != 1 || !slices.Equal(request.Status.Errors, []string{down.Error()}) {
		t.Errorf("got %v after %d tries, and the status has %q", err, opened, request.Status.Errors)
	}
}

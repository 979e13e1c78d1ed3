package sync

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/test/lab/labtest"
)

// do runs an action on the app shop, whose record is in env's namespace.
func do(ctx context.Context, env workflow.Env, spec v1alpha1.SyncSpec, manifests string) (*report.Report, error) {
	env.Files.Stdin, spec.Path, spec.NoUndo = strings.NewReader(manifests), StandardInput, true
	spec.Namespace = cmp.Or(spec.Namespace, &env.RecordNamespace)
	result, err := Run(ctx, env, &v1alpha1.Sync{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: spec})
	return result.Common(), err
}

func TestGuardsLookAgainAfterTheUserHasAnswered(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	client, namespace := must(cluster.New(c.Config, cluster.Options{})), c.Namespace(t)
	env := workflow.Env{Cluster: client, RecordNamespace: namespace}
	must(do(t.Context(), env, v1alpha1.SyncSpec{}, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"))

	asked := 0
	env.Ask = func(string) error {
		asked++
		c.Kubectl(t, "annotate", "-n", namespace, "configmap/a", "davit.dev/prune=false")
		return nil
	}
	must(do(t.Context(), env, v1alpha1.SyncSpec{Action: v1alpha1.SyncDelete}, ""))
	c.Kubectl(t, "get", "-n", namespace, "configmap/a")
	if asked != 1 {
		t.Errorf("asked %d times", asked)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestObjectWhoseCreationWasNeverAnsweredIsStillTheApps(t *testing.T) {
	t.Parallel()
	c := labtest.APIServer(t)
	namespace := c.Namespace(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err != nil || r.Method != http.MethodPatch || !strings.HasSuffix(r.URL.Path, "/bare") {
				return response, err
			}
			defer response.Body.Close()
			interrupt()
			return nil, context.Canceled
		})
	})
	// With nothing but a name, it gets no field manager that would tell who made it.
	env := workflow.Env{Cluster: must(cluster.New(config, cluster.Options{})), RecordNamespace: namespace}
	if _, err := do(ctx, env, v1alpha1.SyncSpec{}, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare}}"); err == nil {
		t.Fatal("the sync was not interrupted")
	}
	status := must(Inspect(t.Context(), must(cluster.New(c.Config, cluster.Options{})), namespace, "shop"))
	if len(status.Objects) != 1 || !status.Objects[0].Ready {
		t.Errorf("the app has %+v", status.Objects)
	}
}

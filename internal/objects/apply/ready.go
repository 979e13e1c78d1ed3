package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/plan"
)

// Health is how far an object is from what its spec asks for, by the rules of kstatus.
type Health struct {
	// Status is Current, InProgress, Failed, Terminating, NotFound or Unknown.
	Status  status.Status
	Message string
}

// Ready reports whether the object has reached its spec.
func (h Health) Ready() bool { return h.Status == status.CurrentStatus }

// alwaysSayIfReady are kinds that have a Ready condition once they run. kstatus takes one without it for ready.
var alwaysSayIfReady = []schema.GroupKind{{Group: "postgresql.cnpg.io", Kind: "Cluster"}}

// HealthOf judges a live object, which may be nil.
func HealthOf(live *object.Object) Health {
	if live == nil {
		return Health{status.NotFoundStatus, "it does not exist"}
	}
	if live.Key.Is(object.Deployment) && live.Get("spec.paused").Bool() && !live.Terminating {
		return healthOfPaused(live)
	}
	if slices.Contains(alwaysSayIfReady, live.Key.GroupKind()) && !live.Get(`status.conditions.#(type=="Ready")`).Exists() {
		return Health{status.InProgressStatus, "its operator has not said that it is ready"}
	}
	u, err := live.Unstructured()
	if err != nil {
		return Health{status.UnknownStatus, err.Error()}
	}
	result, err := status.Compute(u)
	if err != nil {
		return Health{status.UnknownStatus, err.Error()}
	}
	return Health{result.Status, result.Message}
}

// ProgressOf is HealthOf, except that a Job is ready only once it has succeeded, or while it is suspended.
func ProgressOf(live *object.Object) Health {
	health := HealthOf(live)
	switch {
	case live == nil || !live.Key.Is(object.Job) || live.Terminating || health.Status == status.FailedStatus:
		return health
	case live.Get(`status.conditions.#(type=="Complete").status`).Str == string(corev1.ConditionTrue):
		return health
	case live.Get("spec.suspend").Bool():
		return Health{status.CurrentStatus, "it is suspended"}
	}
	return Health{status.InProgressStatus, "it has not succeeded yet"}
}

// healthOfPaused goes by the pods alone, where kstatus would wait for a rollout that is not meant to end.
func healthOfPaused(deployment *object.Object) Health {
	available, wanted := deployment.Get("status.availableReplicas").Int(), deployment.Get("spec.replicas").Int()
	message := fmt.Sprintf("it is paused, with %d of %d replicas available", available, wanted)
	if available < wanted || deployment.Get("status.observedGeneration").Int() < deployment.Generation() {
		return Health{status.InProgressStatus, message}
	}
	return Health{status.CurrentStatus, message}
}

// Workloads returns the keys of the desired workloads that exist once p is carried out.
func Workloads(p *plan.Plan) []object.Key {
	var keys []object.Key
	for _, s := range p.Steps {
		if s.Workload && s.Desired != nil && s.Err == nil {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

// AwaitReady returns once the objects are ready, or the time is up. It gives a
// finding for each that is not ready, with the cause as far as its pods tell.
func AwaitReady(ctx context.Context, client *cluster.Client, catalog *object.Catalog, keys []object.Key, timeout time.Duration) (report.Findings, error) {
	return await(ctx, client, catalog, keys, timeout, HealthOf)
}

// AwaitDone is AwaitReady by the rules of ProgressOf.
func AwaitDone(ctx context.Context, client *cluster.Client, catalog *object.Catalog, keys []object.Key, timeout time.Duration) (report.Findings, error) {
	return await(ctx, client, catalog, keys, timeout, ProgressOf)
}

func await(ctx context.Context, client *cluster.Client, catalog *object.Catalog, keys []object.Key, timeout time.Duration, judge func(*object.Object) Health) (report.Findings, error) {
	task := report.StartTask(ctx, "ready", report.Objects, int64(len(keys)))
	defer task.Done()
	pending := map[object.Key]cluster.Found{}
	for _, key := range keys {
		pending[key] = cluster.Found{}
	}
	begun := time.Now()
	err := cluster.Poll(ctx, func() (bool, error) {
		byKind := map[schema.GroupKind][]object.Key{}
		for key := range pending {
			byKind[key.GroupKind()] = append(byKind[key.GroupKind()], key)
		}
		for kind, keys := range byKind {
			resource, _ := catalog.Lookup(kind)
			maps.Copy(pending, client.GetMany(ctx, resource, keys))
		}
		maps.DeleteFunc(pending, func(_ object.Key, found cluster.Found) bool { return judge(found.Object).Ready() })
		task.Set(int64(len(keys)-len(pending)), int64(len(keys)))
		mayChange := false
		for key, found := range pending {
			mayChange = mayChange || !key.Is(object.Job) || judge(found.Object).Status != status.FailedStatus
		}
		return !mayChange || time.Since(begun) > timeout, nil
	})
	if err != nil {
		return nil, err
	}
	var unready report.Findings
	waited := min(timeout, time.Since(begun).Round(time.Second))
	for _, key := range slices.SortedFunc(maps.Keys(pending), object.Key.Compare) {
		unready = append(unready, report.NotReady.On(key, "%s is not ready after %s: %s", key.Short(), waited, whyNotReady(ctx, client, pending[key], judge)).
			Remedyf("see 'kubectl describe -n %s %s/%s'", key.Namespace, key.Kind, key.Name))
	}
	return unready, nil
}

func whyNotReady(ctx context.Context, client *cluster.Client, found cluster.Found, judge func(*object.Object) Health) string {
	if found.Err != nil {
		return found.Err.Error()
	}
	why := judge(found.Object).Message
	if found.Object == nil {
		return why
	}
	if failure := found.Object.Get(`status.conditions.#(type=="ReplicaFailure").message`).Str; failure != "" {
		return why + "; " + failure
	}
	for _, pod := range podsOf(ctx, client, found.Object) {
		if trouble := podTrouble(pod); trouble != "" {
			return fmt.Sprintf("%s; pod %s: %s", why, pod.Name, trouble)
		}
	}
	return why
}

func podsOf(ctx context.Context, client *cluster.Client, workload *object.Object) []*corev1.Pod {
	options := cluster.ListOptions{Namespace: workload.Key.Namespace}
	var selector metav1.LabelSelector
	switch {
	case workload.Key.Is(object.Pod):
		options.FieldSelector = "metadata.name=" + workload.Key.Name
	case json.Unmarshal([]byte(workload.Get("spec.selector").Raw), &selector) == nil && len(selector.MatchLabels)+len(selector.MatchExpressions) > 0:
		options.LabelSelector = metav1.FormatLabelSelector(&selector)
	default:
		return nil
	}
	pods, _ := cluster.Pods.List(ctx, client, options) // The pods only add detail.
	return pods
}

func podTrouble(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return fmt.Sprintf("container %s is in %s %s", container.Name, waiting.Reason, waiting.Message)
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status == corev1.ConditionFalse {
			return cmp.Or(condition.Message, string(condition.Type)+" is false")
		}
	}
	return ""
}

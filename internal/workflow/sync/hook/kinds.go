package hook

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/workflow/sync/declared"
)

// outcomes tell, for the kinds that run to an end, whether an object has, and
// what went wrong. A hook of any other kind has succeeded once it exists.
var outcomes = map[schema.GroupKind]func(*object.Object) (ended bool, trouble string){
	object.Job:                               jobOutcome,
	object.Pod:                               phaseOutcome,
	{Group: "argoproj.io", Kind: "Workflow"}: phaseOutcome,
}

// RunsToEnd reports whether an object is of a kind that does its work and ends.
func RunsToEnd(key object.Key) bool { return outcomes[key.GroupKind()] != nil }

// Outcome reports whether an object that RunsToEnd has ended, and what went wrong if anything did.
func Outcome(live *object.Object) (ended bool, trouble string) {
	return outcomes[live.Key.GroupKind()](live)
}

func jobOutcome(job *object.Object) (ended bool, trouble string) {
	for _, condition := range job.Get(`status.conditions.#(status=="True")#`).Array() {
		switch condition.Get("type").Str {
		case "Complete":
			return true, ""
		case "Failed":
			return true, "failed: " + cmp.Or(condition.Get("message").Str, condition.Get("reason").Str)
		}
	}
	return false, ""
}

func phaseOutcome(o *object.Object) (ended bool, trouble string) {
	switch phase := o.Get("status.phase").Str; phase {
	case string(corev1.PodSucceeded):
		return true, ""
	case string(corev1.PodFailed), "Error":
		return true, "failed: " + cmp.Or(o.Get("status.message").Str, "its phase is "+phase)
	}
	return false, ""
}

// lasting are the kinds that hold what no manifest can bring back. As hooks they
// are updated in place, and not deleted to be made again.
var lasting = []schema.GroupKind{
	object.Secret, object.PersistentVolumeClaim, object.PersistentVolume, object.ManagedResourceClaim, object.ManagedResource,
	object.Namespace, object.CustomResourceDefinition,
}

// IsRemade reports whether a hook's old object is deleted before it runs. One
// that runs to an end always is, since it could not run again otherwise.
func IsRemade(d *declared.Manifest) bool {
	return RunsToEnd(d.Key) || d.Hook.DeleteBefore && !IsLasting(d.Key)
}

// IsLasting reports whether an object is of such a kind.
func IsLasting(key object.Key) bool { return slices.Contains(lasting, key.GroupKind()) }

// shortestJobLife is how many seconds a Job that is waited for stays after its end.
const shortestJobLife = 30

// KeepJobsReadable edits the Jobs that would delete themselves before their outcome can be read.
func KeepJobsReadable(manifests declared.List) (err error) {
	for _, m := range manifests.Where(func(m *declared.Manifest) bool { return m.Key.Is(object.Job) }) {
		if life := m.Get("spec.ttlSecondsAfterFinished"); life.Type == gjson.Number && life.Int() < shortestJobLife {
			m.Object, err = m.Edit(func(u *unstructured.Unstructured) error {
				return unstructured.SetNestedField(u.Object, int64(shortestJobLife), "spec", "ttlSecondsAfterFinished")
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

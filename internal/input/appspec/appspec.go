// Package appspec describes an app: where its manifests come from and how they
// are rolled out. Flags and other tools' files both end up as a Spec.
package appspec

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Spec is one app.
type Spec struct {
	Name string
	// Namespace, when set, is that of every namespaced object, but for those of a chart that name their own.
	Namespace string
	// CreateNamespace makes Namespace a part of the app if it does not exist.
	CreateNamespace bool
	Source          Source
	// Prune deletes what left the manifests, in a sync without the pipeline.
	Prune bool
	// Ignore lists fields whose drift is neither shown nor corrected.
	Ignore []IgnoredField
	// Rollout is nil for an app that has no definition file.
	Rollout *Rollout
}

// Source says where manifests come from.
type Source struct {
	// Path is a file or a folder: plain manifests, a kustomization or a chart.
	Path string
	// Files, when set, are the only plain manifests to read.
	Files []string
	// Recursive includes the plain manifests in subfolders.
	Recursive bool
	// LoadOutsideRoot lets a kustomization read files above its own folder.
	LoadOutsideRoot bool
	Helm            Helm
}

// Helm holds what `helm template` takes.
type Helm struct {
	// Chart is a chart's folder or archive, if that is not the source's Path.
	Chart string
	// Release defaults to the app's name.
	Release string
	// Values are the app's own, and Overrides beat every one of them.
	Values, Overrides Values
	// KubeVersion replaces the cluster's, and APIVersions add to the cluster's.
	KubeVersion string
	APIVersions []string
}

// Values are a chart's settings. Later fields beat earlier ones, as in Helm.
type Values struct {
	Files []string
	// These are in the syntax of Helm's flags.
	Set, SetString, SetFile []string
}

// IsZero reports whether nothing is set.
func (v Values) IsZero() bool { return len(v.Files)+len(v.Set)+len(v.SetString)+len(v.SetFile) == 0 }

// IgnoredField is one field, with all below it, of one object.
type IgnoredField struct {
	Kind            schema.GroupKind
	Namespace, Name string
	// Path has dots between names and list indexes: "spec.ports.0.nodePort".
	Path string
}

// Rollout says how a new revision replaces the running one.
type Rollout struct {
	// Stages is the pipeline, which may be empty.
	Stages []Stage
	// Unsupported is why the pipeline cannot be run, or nil.
	Unsupported error
	// Always runs the pipeline for every change, not only those of pods and configuration.
	Always bool
	// Prune deletes what left the manifests, once the pipeline has succeeded.
	Prune bool
	// KeepFailed leaves the new revision in place when a stage fails.
	KeepFailed bool
	// Timeout bounds the whole pipeline.
	Timeout time.Duration

	// Workloads names the Deployments that have variants; none means all.
	Workloads []string
	// Service names the Service that variants copy; "" means the first.
	Service string
	// Label is the pod label that tells variants apart, by the values in LabelValues.
	Label       string
	LabelValues map[Variant]string
	// LabelPrimary adds Label to the selectors of the app's own workloads.
	LabelPrimary bool
}

// Variant is one of the copies of a workload that run during a rollout.
type Variant string

// The variants.
const (
	// Primary is the workload as the manifests name it.
	Primary Variant = "primary"
	// Canary is a small copy at the new revision.
	Canary Variant = "canary"
	// Baseline is a small copy at the running revision, to compare the canary with.
	Baseline Variant = "baseline"
)

// Action is what a stage does.
type Action int

// The actions of stages.
const (
	RollOut Action = iota
	Clean
	Wait
)

// Stage is one step of a pipeline.
type Stage struct {
	// Name is what the user's file calls it.
	Name    string
	Action  Action
	Variant Variant
	// Timeout, when set, bounds the stage, and a rollout waits to be ready.
	Timeout time.Duration
	// Duration is how long Wait waits.
	Duration time.Duration

	// Suffix follows a hyphen in the names of the variant's objects.
	Suffix        string
	Replicas      Replicas
	CreateService bool
}

// Replicas is a variant's size, as a count or a percentage of the workload's.
type Replicas struct {
	Number  int64
	Percent bool
}

// Of returns the count beside a workload of this size. It is never less than 1.
func (r Replicas) Of(workload int64) int64 {
	if r.Percent {
		return max(1, (workload*r.Number+99)/100)
	}
	return max(1, r.Number)
}

// Method is how an object that has changed is written.
type Method int

// The methods of writing.
const (
	// Apply merges the manifest into the live object.
	Apply Method = iota
	// Overwrite puts the manifest in the live object's place, keeping its UID.
	Overwrite
	// Recreate deletes the live object and creates it again.
	Recreate
)

// Directives are what an object's annotations ask of a sync.
type Directives struct {
	// Order is the object's wave, or a hook's weight: lower ones are applied first.
	Order       int
	Method      Method
	IgnoreDrift bool
}

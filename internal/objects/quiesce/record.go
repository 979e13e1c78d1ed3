// Package quiesce stops workloads and starts them again exactly as they were.
//
// What a workload was is written on the workload, in the patch that stops it.
// So no crash can lose it, and any later run can put it back.
package quiesce

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
)

// Annotation holds the record on a stopped workload.
const Annotation = object.Prefix + "stopped"

const recordVersion = 1

type record struct {
	Version int `json:"version"`
	// Kind tells a workload's own record from the copy that the Deployment
	// controller makes on its ReplicaSet.
	Kind string `json:"kind"`
	// By is the Request.Holder that stopped the workload.
	By string `json:"by"`
	// Claims are those that it was stopped for.
	Claims []string `json:"claims,omitempty"`
	// Awaited has the names of Request.Awaited, by namespace.
	Awaited map[string][]string `json:"awaited,omitempty"`
	Fields  []field             `json:"fields"`
	// Revision is the one on which a StatefulSet's partition held its pods.
	Revision string `json:"revision,omitempty"`
}

// await adds claims, and reports whether any was new.
func (r *record) await(claims []object.Key) (added bool) {
	for _, claim := range claims {
		if r.Awaited == nil {
			r.Awaited = map[string][]string{}
		}
		if names := r.Awaited[claim.Namespace]; !slices.Contains(names, claim.Name) {
			r.Awaited[claim.Namespace], added = append(names, claim.Name), true
		}
	}
	return added
}

// A field is one value under spec that stopping changes.
type field struct {
	Path    []string        `json:"path"`
	Stopped json.RawMessage `json:"stopped"`
	// Was is absent if the field was.
	Was json.RawMessage `json:"was,omitempty"`
}

func set(value string, path ...string) field { return field{Path: path, Stopped: []byte(value)} }

func (f field) current(o *object.Object) json.RawMessage {
	path := "spec"
	for _, name := range f.Path {
		path += "." + gjson.Escape(name)
	}
	return []byte(o.Get(path).Raw)
}

func (f field) isStopped(o *object.Object) bool {
	now := string(f.current(o))
	// A custom resource's Go type often leaves a zero out.
	return now == string(f.Stopped) || now == "" && string(f.Stopped) == "0" && len(f.Was) > 0
}

// stoppers say how each built-in kind is stopped. Autoscalers need nothing:
// they leave a workload with no replicas alone.
var stoppers = map[schema.GroupKind]func(*object.Object) []field{
	object.Deployment:            scaleToZero,
	object.ReplicaSet:            scaleToZero,
	object.ReplicationController: scaleToZero,
	object.StatefulSet:           scaleToZeroKeepingClaims,
	object.DaemonSet:             selectNoNode,
	object.CronJob:               suspend,
	object.Schedule:              suspend, // Its backups of a stopped app would push out newer ones.
	object.Job:                   suspendUnlessFinished,
}

func scaleToZero(*object.Object) []field { return []field{set("0", "replicas")} }

func scaleToZeroKeepingClaims(o *object.Object) []field {
	fields := scaleToZero(o)
	if o.Get("spec.persistentVolumeClaimRetentionPolicy.whenScaled").Str == "Delete" && o.Get("spec.replicas").Int() > 0 {
		fields = append(fields, set(`"Retain"`, "persistentVolumeClaimRetentionPolicy", "whenScaled"))
	}
	return fields
}

func selectNoNode(*object.Object) []field {
	return []field{set(`"true"`, "template", "spec", "nodeSelector", Annotation)}
}

func suspend(*object.Object) []field { return []field{set("true", "suspend")} }

func suspendUnlessFinished(o *object.Object) []field {
	for _, condition := range o.Get(`status.conditions.#(status=="True")#.type`).Array() {
		if condition.Str == "Complete" || condition.Str == "Failed" {
			return nil
		}
	}
	return suspend(o)
}

// readRecord returns what is left to undo on o: a field that someone has set
// since is theirs now. The record is empty if o has none of its own.
func readRecord(o *object.Object) (record, error) {
	text := o.Annotation(Annotation)
	if text == "" {
		return record{}, nil
	}
	if version := gjson.Get(text, "version").Int(); version > recordVersion {
		return record{}, fmt.Errorf("%s was stopped by a newer davit (record version %d): upgrade davit", o.Key.Short(), version)
	}
	var r record
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return record{}, fmt.Errorf("%s has a damaged %s annotation (%w): set the workload as it should run, and remove the annotation",
			o.Key.Short(), Annotation, err)
	}
	if r.Kind != o.Key.Kind {
		return record{}, nil
	}
	r.Fields = slices.DeleteFunc(r.Fields, func(f field) bool { return len(f.Path) == 0 || !f.isStopped(o) })
	if len(r.Fields) == 0 {
		r.Awaited = nil
	}
	return r, nil
}

// Original returns o as it was before it was stopped, or o itself if it is not
// stopped. It makes no request.
func Original(o *object.Object) (*object.Object, error) {
	if o.Annotation(Annotation) == "" {
		return o, nil
	}
	r, err := readRecord(o)
	if err != nil {
		return nil, err
	}
	return o.Edit(func(u *unstructured.Unstructured) error {
		remove(u.Object, "metadata", "annotations", Annotation)
		for _, f := range r.Fields {
			path := append([]string{"spec"}, f.Path...)
			if len(f.Was) == 0 {
				remove(u.Object, path...)
			} else if err := unstructured.SetNestedField(u.Object, f.was(), path...); err != nil {
				return err
			}
		}
		return nil
	})
}

// was is the former value as unstructured holds it.
func (f field) was() any {
	var value any
	_ = kjson.UnmarshalCaseSensitivePreserveInts(f.Was, &value) // It was read as a part of the record.
	return value
}

// remove takes out a field, and the map that held nothing else.
func remove(content map[string]any, path ...string) {
	unstructured.RemoveNestedField(content, path...)
	parent := path[:len(path)-1]
	if rest, found, _ := unstructured.NestedMap(content, parent...); found && len(rest) == 0 && len(parent) > 1 {
		unstructured.RemoveNestedField(content, parent...)
	}
}

// mergePatch sets the annotation, or removes it if text is nil, and each field
// to the given value. It applies only to the version of o that was read.
func mergePatch(o *object.Object, text *string, fields []field, value func(field) json.RawMessage) ([]byte, error) {
	patch := map[string]any{"metadata": map[string]any{
		"resourceVersion": o.ResourceVersion(),
		"annotations":     map[string]*string{Annotation: text},
	}}
	for _, f := range fields {
		path := append([]string{"spec"}, f.Path...)
		at := patch
		for _, name := range path[:len(path)-1] {
			next, ok := at[name].(map[string]any)
			if !ok {
				next = map[string]any{}
				at[name] = next
			}
			at = next
		}
		if at[path[len(path)-1]] = nil; len(value(f)) > 0 {
			replacement, err := f.replacement(o, value(f))
			if err != nil {
				return nil, err
			}
			at[path[len(path)-1]] = replacement
		}
	}
	return json.Marshal(patch)
}

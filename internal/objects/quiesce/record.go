// Package quiesce stops workloads and starts them again exactly as they were.
//
// What a workload was is written on the workload, in the patch that stops it.
// So no crash can lose it, and any later run can put it back. The GitOps objects
// that would undo a stop are paused in the same way.
package quiesce

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/objects/deployer"
)

// Annotation holds the record on a stopped workload.
const Annotation = object.Prefix + "stopped"

const recordVersion = 1

type record struct {
	Version int `json:"version"`
	// Kind tells a workload's own record from the copy that the Deployment
	// controller makes on its ReplicaSet.
	Kind string `json:"kind"`
	// By is the Request.Holder that stopped the workload. A deployer has Holds in its place.
	By    string `json:"by,omitempty"`
	Holds []hold `json:"holds,omitempty"`
	// Paused are the deployers that were paused for the workload, children first.
	Paused []object.Key `json:"paused,omitempty"`
	// Claims are those that it was stopped for.
	Claims []string `json:"claims,omitempty"`
	// Awaited has the names of Request.Awaited, by namespace.
	Awaited map[string][]string `json:"awaited,omitempty"`
	Fields  []field             `json:"fields"`
	// Revision is the one on which a StatefulSet's partition held its pods.
	Revision string `json:"revision,omitempty"`
	// Undone says that the fields have their values back, but not yet their owners.
	Undone bool `json:"undone,omitempty"`

	// undone are the fields that are no longer stopped.
	undone []field
}

// add notes what the fields are in o, before they are stopped.
func (r *record) add(o *object.Object, fields []field) {
	managers := o.Managers()
	if r.Undone {
		managers = handBack(managers, r.undone)
	}
	r.Version, r.Kind, r.Undone, r.undone = recordVersion, o.Key.Kind, false, nil
	for _, f := range fields {
		f.Was, f.Owners = f.current(o), f.ownersAmong(managers)
		r.Fields = append(r.Fields, f)
	}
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

// A field is one value under spec, or one annotation, that stopping changes.
type field struct {
	Path       deployer.Path `json:"path,omitempty"`
	Annotation string        `json:"annotation,omitempty"`
	// Stopped is absent if stopping removes the field, and Was if it was absent.
	Stopped json.RawMessage `json:"stopped,omitempty"`
	Was     json.RawMessage `json:"was,omitempty"`
	// Owners were its field managers.
	Owners []object.Manager `json:"owners,omitempty"`
}

func (f field) before() json.RawMessage { return f.Was }
func (f field) after() json.RawMessage  { return f.Stopped }

func set(value string, path ...string) field { return field{Path: path, Stopped: []byte(value)} }

// place is the field's path from the top of the object.
func (f field) place() []string {
	if f.Annotation != "" {
		return []string{"metadata", "annotations", f.Annotation}
	}
	return append([]string{"spec"}, f.Path...)
}

func (f field) current(o *object.Object) json.RawMessage {
	if f.Annotation != "" {
		return []byte(o.Get("metadata.annotations." + gjson.Escape(f.Annotation)).Raw)
	}
	return []byte(f.Path.In(o).Raw)
}

func (f field) isStopped(o *object.Object) bool {
	now := string(f.current(o))
	// A custom resource's Go type often leaves a zero out.
	return reflect.DeepEqual(gjson.Parse(now).Value(), gjson.ParseBytes(f.Stopped).Value()) || now == "" && string(f.Stopped) == "0" && len(f.Was) > 0
}

// stoppers say how a kind is stopped, if not by its scale subresource. Autoscalers need nothing:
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

	{Group: "postgresql.cnpg.io", Kind: "Cluster"}: hibernate, // It must have an instance.
}

func hibernate(*object.Object) []field {
	return []field{{Annotation: "cnpg.io/hibernation", Stopped: []byte(`"on"`)}}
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
	r, err := parseRecord(o)
	r.sortFields(o)
	return r, err
}

func (r *record) sortFields(o *object.Object) {
	all := r.Fields
	r.Fields = nil
	for _, f := range all {
		if !r.Undone && f.isStopped(o) {
			r.Fields = append(r.Fields, f)
		} else {
			r.undone = append(r.undone, f)
		}
	}
	if len(r.Fields) == 0 {
		r.Awaited, r.Holds = nil, nil
	}
}

func parseRecord(o *object.Object) (record, error) {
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
	r.Fields = slices.DeleteFunc(r.Fields, func(f field) bool { return len(f.Path) == 0 && f.Annotation == "" })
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
		if managers := o.Managers(); len(managers) > 0 {
			object.Map(u.Object, "metadata")["managedFields"] = handBack(managers, slices.Concat(r.Fields, r.undone))
		}
		for _, f := range r.Fields {
			path := f.place()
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

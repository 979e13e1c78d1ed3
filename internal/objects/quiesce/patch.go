package quiesce

import (
	"context"
	"encoding/json"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// mergePatch writes the record, or removes it if r is nil, and gives each field
// a value. It applies only to the version of o that was read.
func mergePatch(o *object.Object, r *record, fields []field, value func(field) json.RawMessage) ([]byte, error) {
	var text *string
	if r != nil {
		raw, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		text = new(string(raw))
	}
	patch := patchOf(o, text, fields, value)
	object.Map(patch, "metadata")["resourceVersion"] = o.ResourceVersion()
	return json.Marshal(patch)
}

func patchOf(o *object.Object, annotation *string, fields []field, value func(field) json.RawMessage) map[string]any {
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]any{Annotation: annotation}}}
	for _, f := range fields {
		path := f.place()
		at := patch
		for _, name := range path[:len(path)-1] {
			next, ok := at[name].(map[string]any)
			if !ok {
				next = map[string]any{}
				at[name] = next
			}
			at = next
		}
		at[path[len(path)-1]] = replacement(f.current(o), value(f))
	}
	return patch
}

// replacement returns what a merge patch must hold to turn one value into another.
func replacement(now, want json.RawMessage) json.RawMessage {
	if len(want) == 0 {
		return nil
	}
	if len(now) > 0 && now[0] == '{' {
		if difference, err := jsonpatch.CreateMergePatch(now, want); err == nil {
			return difference
		}
	}
	return want
}

type patcher func(context.Context, *object.Object) ([]byte, error)

// change patches the current version of an object, if it exists and makePatch
// returns anything.
func (p *Plan) change(ctx context.Context, key object.Key, makePatch patcher) error {
	r, _ := p.catalog.Lookup(key.GroupKind())
	return cluster.Poll(ctx, func() (bool, error) {
		o, err := p.get(ctx, key)
		var patch []byte
		if err == nil {
			patch, err = makePatch(ctx, o)
		}
		if err == nil && patch != nil {
			// A patch that is given up on could land after Resume has looked.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
			defer cancel()
			_, err = p.client.Patch(ctx, r, key.Namespace, key.Name, types.MergePatchType, patch, cluster.WriteOptions{})
		}
		switch {
		case apierrors.IsConflict(err):
			return false, nil
		case apierrors.IsNotFound(err):
			return true, nil
		}
		return true, err
	})
}

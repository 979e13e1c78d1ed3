package rewrite

import (
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"davit.dev/davit/internal/model/object"
)

// PatchForm is how a patch says its change.
type PatchForm int

const (
	// JSONPatch is a list of operations.
	JSONPatch PatchForm = iota
	// MergePatch is a map, in which a list stands for the whole list.
	MergePatch
	// StrategicPatch is a map that merges a built-in kind's lists by their keys. For any other kind it is a MergePatch.
	StrategicPatch
	// TextPatch is a JSON patch in Velero's form.
	TextPatch
)

// Patch is a user's change to the objects that its target matches.
type Patch struct {
	// Name says where the patch came from, such as its file and line.
	Name string
	// Set, if not empty, names patches that are written to serve many restores. It is enough that one of them matches.
	Set    string
	Target Target
	Form   PatchForm
	// Body is the change, or Operations for a TextPatch.
	Body       []byte
	Operations []TextOperation
}

func (p Patch) apply(o *object.Object, fields shape) (*object.Object, error) {
	raw, err := p.patched(o, fields)
	if errors.Is(err, jsonpatch.ErrTestFailed) {
		return o, nil // A test operation makes a patch conditional.
	}
	if err == nil {
		err = fields.admits(o.Raw, raw)
	}
	var patched *object.Object
	if err == nil {
		patched, err = object.Parse(raw)
	}
	if err != nil && o.Key.Is(object.Secret) {
		// The error may quote the Secret, or the patch.
		values := object.SecretValues{}
		values.Learn(o)
		values.LearnJSON(p.Body)
		err = errors.New(values.MaskMessage(err.Error()))
	}
	if err != nil {
		return nil, fmt.Errorf("the patch at %s does not apply: %w", p.Name, err)
	}
	return patched, nil
}

func (p Patch) patched(o *object.Object, fields shape) (raw []byte, err error) {
	switch {
	case p.Form == JSONPatch:
		return applyJSONPatch(o.Raw, p.Body)
	case p.Form == TextPatch:
		raw = o.Raw
		for _, operation := range p.Operations {
			if raw, err = operation.apply(raw, fields); err != nil {
				return nil, err
			}
		}
		return raw, nil
	case p.Form == StrategicPatch && fields.builtIn != nil:
		return strategicpatch.StrategicMergePatch(o.Raw, p.Body, fields.builtIn)
	}
	return jsonpatch.MergePatch(o.Raw, p.Body)
}

func applyJSONPatch(raw, body []byte) ([]byte, error) {
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	return operations.Apply(raw)
}

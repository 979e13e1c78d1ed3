package quiesce

import (
	"context"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
)

// StoppedForm returns an object that is yet to be created as holder would leave it
// once stopped, or nil if it would run nothing anyway. Its kind must be Stoppable.
func StoppedForm(ctx context.Context, client *cluster.Client, catalog *object.Catalog, holder string, o *object.Object) (*object.Object, error) {
	p := &Plan{client: client, catalog: catalog, request: Request{Holder: holder}}
	patch, err := p.stopPatch(ctx, o)
	if err != nil || patch == nil {
		return nil, err
	}
	raw, err := jsonpatch.MergePatch(o.Raw, patch)
	if err != nil {
		return nil, err
	}
	stopped, err := object.Parse(raw)
	if err != nil {
		return nil, err
	}
	return stopped.Edit(func(u *unstructured.Unstructured) error {
		u.SetResourceVersion("")
		return nil
	})
}

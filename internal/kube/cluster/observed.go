package cluster

import (
	"context"

	"davit.dev/davit/internal/model/object"
)

// WaitObserved waits until an object's controller has acted on its current spec.
func (c *Client) WaitObserved(ctx context.Context, r object.Resource, key object.Key) error {
	return Poll(ctx, func() (bool, error) {
		o, err := c.Get(ctx, r, key.Namespace, key.Name)
		return err == nil && o.Get("status.observedGeneration").Int() >= o.Generation(), err
	})
}

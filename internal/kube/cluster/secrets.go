package cluster

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/model/object"
)

var secretsPath = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/secrets(/|$)`)

// maskSecret takes a Secret's values out of the error of a write to it. The
// server, its policies and its webhooks may quote what was sent, and what is stored.
func (c *Client) maskSecret(ctx context.Context, r request, err error) {
	refusal, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered || r.method == http.MethodGet || !secretsPath.MatchString(r.path) {
		return
	}
	values := object.SecretValues{}
	if r.method != http.MethodDelete {
		values.LearnJSON(r.body)
	}
	if r.method != http.MethodPost && !apierrors.IsNotFound(err) {
		if stored, err := c.do(ctx, request{method: http.MethodGet, path: r.path}); err == nil {
			values.LearnJSON(stored)
		}
	}
	status := &refusal.ErrStatus
	status.Message = values.MaskMessage(status.Message)
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i].Message = values.MaskMessage(cause.Message)
		}
	}
}

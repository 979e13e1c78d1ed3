// Package tenant stands between a custom resource and the operator's own
// powers. Whoever may write a resource is not trusted: its run gets a service
// account's rights, the credentials in its namespace's Secrets, and nothing
// else. docs/security.md has the threat model.
package tenant

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/report"
)

// companionTimeout is how long after a resource its account, rights and Secrets may arrive.
const companionTimeout = 5 * time.Second

var serviceAccounts = cluster.Namespaced[corev1.ServiceAccount]("", "v1", "ServiceAccount", "serviceaccounts")

// Gate hands out what runs may use.
type Gate struct {
	// Config and Operator are the operator's own access to its cluster.
	Config   *rest.Config
	Operator *cluster.Client

	// AdminNamespace, if set, is no tenant's: its repositories may use the
	// operator's disk and cloud identity, and Endpoints does not hold for it.
	AdminNamespace string
	Endpoints      *Endpoints
	MaxConcurrency int
}

// Tenant is one service account's access.
type Tenant struct {
	Namespace string
	// Client acts as the service account.
	Client *cluster.Client

	gate *Gate
	// waitUntil is when a missing account, Secret or right becomes an error.
	waitUntil time.Time
}

// Enter becomes a service account of a resource's namespace.
func (g *Gate) Enter(ctx context.Context, resource metav1.Object, account string) (*Tenant, error) {
	t := &Tenant{Namespace: resource.GetNamespace(), gate: g, waitUntil: resource.GetCreationTimestamp().Add(companionTimeout)}
	// The server would impersonate a deleted account too, with whatever bindings still name it.
	if _, err := await(ctx, t, g.Operator, serviceAccounts, account); apierrors.IsNotFound(err) {
		return nil, report.Refusef("namespace %s has no ServiceAccount %s; create it, or name another in spec.serviceAccountName", t.Namespace, account)
	} else if err != nil {
		return nil, fmt.Errorf("look up ServiceAccount %s/%s: %w", t.Namespace, account, err)
	}
	config := rest.CopyConfig(g.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:serviceaccount:" + t.Namespace + ":" + account}
	var err error
	t.Client, err = cluster.New(config, cluster.Options{MaxConcurrency: g.MaxConcurrency})
	return t, err
}

func (t *Tenant) isAdmin() bool { return t.Namespace == t.gate.AdminNamespace }

// endpoints are those that the namespace's own Secrets may name.
func (t *Tenant) endpoints() *Endpoints {
	if t.isAdmin() {
		return AdminEndpoints()
	}
	return t.gate.Endpoints
}

// secret reads one of the namespace's Secrets, with the account's rights.
func (t *Tenant) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	secret, err := await(ctx, t, t.Client, cluster.Secrets, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, report.Refusef("namespace %s has no Secret %s; create it there, since no other namespace's can be used", t.Namespace, name)
	case apierrors.IsForbidden(err):
		return nil, report.Refusef("%w; bind a role such as admin to that account, or name another in spec.serviceAccountName", err)
	case err != nil:
		return nil, fmt.Errorf("read Secret %s/%s: %w", t.Namespace, name, err)
	}
	return secret, nil
}

// await reads an object that may have been applied together with the resource, in any order.
func await[T any](ctx context.Context, t *Tenant, c *cluster.Client, kind cluster.Kind[T], name string) (found *T, err error) {
	err = cluster.Poll(ctx, func() (bool, error) {
		var err error
		found, err = kind.Get(ctx, c, t.Namespace, name)
		if (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) && time.Now().Before(t.waitUntil) {
			return false, nil
		}
		return true, err
	})
	return found, err
}

package lease

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/process"
)

// Sweep deletes the Leases in these namespaces whose holders are known to be
// dead. Acquire does that only for the subjects that it is asked for, and nobody
// asks again for a claim that a killed run had already deleted. Sweep waits for
// nothing, and what it cannot see or delete is left for a later run.
func Sweep(ctx context.Context, client *cluster.Client, namespaces ...string) {
	cluster.ForEach(client, namespaces, func(namespace string) {
		options := cluster.ListOptions{Namespace: namespace, LabelSelector: object.TransientLabel + "=true"}
		_ = client.List(ctx, cluster.Leases.Resource, options, func(o *object.Object) error {
			var lease coordinationv1.Lease
			if o.Annotation(processAnnotation) != "" && o.Decode(&lease) == nil && surelyDead(&lease) {
				_ = deleteUnchanged(ctx, client, &lease)
			}
			return nil
		})
	})
}

func durationOf(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(recordOf(lease).LeaseDurationSeconds) * time.Second
}

// surelyDead reports whether one look tells that a Lease has no holder.
func surelyDead(lease *coordinationv1.Lease) bool {
	return process.Ended(lease.Annotations[processAnnotation]) || time.Since(recordOf(lease).RenewTime.Time) > durationOf(lease)+clockSkew
}

// deleteUnchanged spares a Lease that was renewed meanwhile. The next Lease has
// a new UID, which keeps the old holder from renewing or deleting it.
func deleteUnchanged(ctx context.Context, client *cluster.Client, lease *coordinationv1.Lease) error {
	preconditions := cluster.DeleteOptions{UID: lease.UID, ResourceVersion: lease.ResourceVersion}
	return cluster.Leases.Delete(ctx, client, lease.Namespace, lease.Name, preconditions)
}

package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow/migrate/record"
	"davit.dev/davit/internal/workflow/migrate/side"
)

const retainPatch = `{"spec": {"reclaimPolicy": "Retain"}}`

// handovers returns the app's bound claims, and the resources that both ends will have. Another
// cluster also gets those that are selected without a claim. A claim cannot move without its resource.
func (a *app) handovers(sameCluster bool) (claims []record.Handover, shared []object.Key, err error) {
	if a.inPlace {
		return nil, nil, nil
	}
	for _, o := range a.objects {
		if !o.Key.Is(object.ManagedResourceClaim) || o.Get("status.reclaimPolicy").Str == "" {
			continue
		}
		name := o.Get("spec.resourceRef.name").Str
		if find(a.objects, cluster.ManagedResources.Key("", name)) == nil {
			err = errors.Join(err, fmt.Errorf("%s cannot move without ManagedResource %s, which is not selected: "+
				"include cluster resources, or leave the claim out", o.Key.Short(), name))
		}
		claims = append(claims, record.Handover{Resource: name, Claim: o.Key})
	}
	for _, o := range a.objects {
		claimed := slices.ContainsFunc(claims, func(h record.Handover) bool { return h.Resource == o.Key.Name })
		if o.Key.Is(object.ManagedResource) && (claimed || !sameCluster && !o.Terminating) {
			shared = append(shared, o.Key)
		}
	}
	return claims, shared, err
}

// readPasswords returns those of the repositories in the app's buckets. They lie
// in the admin's namespace, which a selection does not enter.
func readPasswords(ctx context.Context, source *side.Cluster, objects []*object.Object) (secrets []*object.Object, _ error) {
	for _, o := range objects {
		if !o.Key.Is(object.ManagedResource) {
			continue
		}
		reference := o.Get("spec.repositoryPasswordRef")
		key := cluster.Secrets.Key(reference.Get("namespace").Str, reference.Get("name").Str)
		if !reference.Exists() || cmp.Or(find(objects, key), find(secrets, key)) != nil {
			continue
		}
		secret, err := source.Get(ctx, cluster.Secrets.Resource, key.Namespace, key.Name)
		if apierrors.IsNotFound(err) {
			continue // The plan for the objects warns of it.
		} else if err != nil {
			return nil, fmt.Errorf("read the repository password of %s: %w", o.Key.Short(), err)
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}

func checkHandovers(ctx context.Context, sides side.Pair, a *app, findings *report.Report) error {
	claims, shared, err := a.handovers(sides.SameCluster())
	if err != nil {
		return err
	}
	if _, served := sides.Destination.Catalog.Lookup(object.ManagedResourceClaim); !served && len(claims) > 0 {
		return fmt.Errorf("%s needs davit's operator in %s: run `davit install` there", claims[0].Claim.Short(), sides.Destination.Name())
	}
	for _, key := range shared {
		findings.Record(report.ResourceRetained.On(key,
			"the cutover sets ManagedResource %s to Retain at both ends, so that clearing out either destroys nothing", key.Name).
			Remedyf("set another policy at the destination once the source is gone"))
	}
	return retain(ctx, sides.Source, shared, cluster.WriteOptions{DryRun: true})
}

func retain(ctx context.Context, source *side.Cluster, resources []object.Key, options cluster.WriteOptions) error {
	return eachKey(ctx, source, resources, func(ctx context.Context, key object.Key) error {
		_, err := source.Patch(ctx, cluster.ManagedResources.Resource, "", key.Name, types.MergePatchType, []byte(retainPatch), options)
		if err != nil {
			return fmt.Errorf("set ManagedResource %s to Retain in %s: %w", key.Name, source.Name(), err)
		}
		return nil
	})
}

// handOver makes sure, before the destination can use them, that nothing at the source destroys the resources.
func handOver(ctx context.Context, sides side.Pair, a *app, store *record.Store) error {
	claims, shared, err := a.handovers(sides.SameCluster())
	if err == nil {
		err = retain(ctx, sides.Source, shared, cluster.WriteOptions{})
	}
	if err != nil || !sides.SameCluster() || len(claims) == 0 {
		return err
	}
	return store.Update(ctx, func(r *record.Record) {
		for _, h := range claims {
			if !slices.Contains(r.Handovers, h) {
				r.Handovers = append(r.Handovers, h)
			}
		}
	})
}

// handBack returns the resources that changed claims within one cluster.
func handBack(ctx context.Context, rt route, handovers []record.Handover) error {
	for _, h := range handovers {
		r, err := cluster.ManagedResources.Get(ctx, rt.Source.Client, "", h.Resource)
		if err != nil {
			return fmt.Errorf("hand ManagedResource %s back: %w", h.Resource, err)
		}
		moved := rt.mappings().Key(h.Claim)
		if holder := r.Spec.ClaimRef; holder == nil || holder.Namespace != moved.Namespace || holder.Name != moved.Name {
			continue
		}
		reservation := map[string]any{"claimRef": map[string]any{"namespace": h.Claim.Namespace, "name": h.Claim.Name, "uid": nil}}
		if _, err := cluster.ManagedResources.Merge(ctx, rt.Source.Client, "", h.Resource, map[string]any{"spec": reservation}); err != nil {
			return fmt.Errorf("hand ManagedResource %s back: %w", h.Resource, err)
		}
	}
	return nil
}

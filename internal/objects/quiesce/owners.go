package quiesce

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// managedByDeployment reports whether stopping o's owner is sure to stop o.
func managedByDeployment(o *object.Object) bool {
	owner := o.Controller()
	return owner != nil && (object.OwnerKind(*owner) == object.Deployment || owner.Kind == "DeploymentConfig")
}

// chain returns o and the controllers above it.
func (p *Plan) chain(ctx context.Context, o *object.Object) ([]*object.Object, error) {
	chain := []*object.Object{o}
	for ref := o.Controller(); ref != nil; ref = o.Controller() {
		owner, known := p.owners[ref.UID]
		if r, served := p.catalog.Lookup(object.OwnerKind(*ref)); served && !known {
			var err error
			owner, err = p.get(ctx, r.Key(o.Key.Namespace, ref.Name))
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
				return nil, fmt.Errorf("read the owner of %s: %w", o.Key.Short(), err)
			}
			p.owners[ref.UID] = owner
		}
		if owner == nil || slices.ContainsFunc(chain, func(below *object.Object) bool { return below.UID == owner.UID }) {
			break
		}
		chain, o = append(chain, owner), owner
	}
	return chain, nil
}

// addChain plans to stop o and whatever above it could start it again, and
// reports whether there was any such thing.
func (p *Plan) addChain(ctx context.Context, o *object.Object, reason string) (bool, error) {
	chain, err := p.chain(ctx, o)
	var top *object.Object
	for i, link := range chain {
		if p.canStop(link.Key) && !managedByDeployment(link) {
			p.insert(Workload{Key: link.Key, Reason: reason, OtherHolder: p.otherHolder(link), Seen: link, depth: len(chain) - 1 - i})
			top = link
			p.foreseeRevisionLoss(link)
		}
	}
	if top != nil && top.Controller() != nil && len(p.request.Controllers) == 0 {
		p.tell(report.OperatorMayRestart.On(top.Key, "%s is controlled by %s %s, whose operator may start it again",
			top.Key.Short(), top.Controller().Kind, top.Controller().Name).
			Remedyf("name that operator in a ResourceSet's controllerReferences"))
	}
	return top != nil, err
}

// searchPods adds the controllers of the pods that use the claims, and returns
// every pod that has yet to end, with the workload that it belongs to.
func (p *Plan) searchPods(ctx context.Context, namespace string) (map[*object.Object]Workload, error) {
	pods, err := p.client.ListAll(ctx, cluster.Pods.Resource, cluster.ListOptions{
		Namespace: namespace, FieldSelector: "status.phase!=Succeeded,status.phase!=Failed",
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods of namespace %s: %w", namespace, err)
	}
	running := map[*object.Object]Workload{}
	for _, pod := range pods {
		if pod.Labels[object.TransientLabel] == "true" {
			continue
		}
		chain, err := p.chain(ctx, pod)
		if err != nil {
			return nil, err
		}
		claim, uses := p.claimUsedBy(pod)
		reason := ""
		if uses {
			reason, running[pod] = "uses "+claim.Short(), Workload{}
		}
		for _, owner := range chain {
			if i, planned := p.position(owner.Key); planned {
				reason, running[pod] = "belongs to "+owner.Key.Short(), p.Workloads[i]
			}
		}
		if reason == "" || pod.Terminating || running[pod].controller {
			continue
		}
		found, err := p.addChain(ctx, pod, reason)
		if err != nil {
			return nil, err
		}
		if obstacle := (Obstacle{pod.Key, claim}); !found && !p.deletes(pod) && !slices.Contains(p.Obstacles, obstacle) {
			p.Obstacles = append(p.Obstacles, obstacle)
		}
	}
	return running, nil
}

func podNames(pods map[*object.Object]Workload) []string {
	var names []string
	for pod := range pods {
		names = append(names, pod.Key.Namespace+"/"+pod.Key.Name)
	}
	slices.Sort(names)
	return names
}

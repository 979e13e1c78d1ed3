package copier

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/capture"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/pods"
	"davit.dev/davit/internal/volumes/rsync"
	"davit.dev/davit/internal/volumes/transfer"
	"davit.dev/davit/internal/volumes/usage"
	"davit.dev/davit/internal/workflow/migrate/record"
)

// A moverPair is the two pods for the claims that one pod uses, so that their copies
// land where that pod can run. It says where they run, as whom, and how large they are.
type moverPair struct {
	job      *Job
	copies   []*claimCopy
	from, to *dispatch.Site
	// beside places the sender, and like the receiver.
	beside, like dispatch.Placement
	// sizes are the defaults that fit.
	sizes corev1.ResourceRequirements

	// identity is the app's as far as it is known, and the other two follow from it.
	identity, sendAs, receiveAs capture.Identity
	appUsers                    dispatch.AppUsers
	// asksFiles is set until the owners of the files have had their say in who the movers run as.
	asksFiles bool
}

// planLinks shares the volumes out between pairs of movers.
func planLinks(ctx context.Context, job *Job, copies []*claimCopy, templates usage.Consumers,
	source, destination *movers) (links []*link, _ error) {
	byNamespace := map[string]map[string]*claimCopy{}
	for _, c := range copies {
		if byNamespace[c.source.Namespace] == nil {
			byNamespace[c.source.Namespace] = map[string]*claimCopy{}
		}
		byNamespace[c.source.Namespace][c.source.Name] = c
	}
	slots := semaphore.NewWeighted(int64(job.Config.Movers.Parallel()))
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		site, err := source.Survey(ctx, namespace)
		if err != nil {
			return nil, job.Source.Wrap(err)
		}
		source.sites[namespace] = site
		consumers, err := job.Source.Pods(ctx, namespace)
		if err != nil {
			return nil, err
		}
		for _, template := range templates {
			if template.Namespace == namespace {
				consumers = append(consumers, template)
			}
		}
		named := byNamespace[namespace]
		shared := func(name string) bool { return usage.Shared(named[name].original.Spec.AccessModes) }
		for _, group := range consumers.Groups(slices.Sorted(maps.Keys(named)), shared) {
			to := destination.sites[named[group.Claims[0]].target.Namespace]
			p := &moverPair{job: job, from: site, to: to, like: placeLike(group.Consumers)}
			for _, name := range group.Claims {
				p.copies = append(p.copies, named[name])
			}
			if err := p.placeSender(); err != nil {
				return nil, fmt.Errorf("in namespace %s, %w", namespace, err)
			}
			if err := p.chooseIdentities(ctx, group.Claims); err != nil {
				return nil, err
			}
			links = append(links, &link{pair: p, job: job, source: source.Movers, destination: destination.Movers, slots: slots})
		}
	}
	return links, nil
}

// placeLike follows the first of the consumers, but for what ties it to the source's nodes.
func placeLike(consumers usage.Consumers) dispatch.Placement {
	if len(consumers) == 0 {
		return dispatch.PlaceLike(nil)
	}
	spec := consumers[0].Spec.DeepCopy()
	if spec.NodeName = ""; consumers[0].Owner.Is(object.DaemonSet) && spec.Affinity != nil {
		spec.Affinity.NodeAffinity = nil // A DaemonSet's pod names its node there.
	}
	return dispatch.PlaceLike(spec)
}

// live returns the volumes that can be read while the app runs, and late the others.
func (p *moverPair) live() []*claimCopy {
	return slices.DeleteFunc(slices.Clone(p.copies), func(c *claimCopy) bool { return c.exclusive })
}

func (p *moverPair) late() []*claimCopy {
	return slices.DeleteFunc(slices.Clone(p.copies), func(c *claimCopy) bool { return !c.exclusive })
}

func (p *moverPair) placeSender() (err error) {
	var live []string
	for _, c := range p.copies {
		_, err := p.from.Placement(c.source.Name)
		if c.exclusive = errors.Is(err, dispatch.ErrExclusive); !c.exclusive {
			live = append(live, c.source.Name)
			continue
		}
		p.job.Report.Record(report.ClaimCopiedOffline.On(c.source, "%s is ReadWriteOncePod and in use, so the app must stop first: "+
			"it cannot be staged, and all of it is copied during the downtime", c.source.Short()))
	}
	p.beside, err = p.from.Placement(live...)
	for _, c := range p.copies {
		c.shown.Node = p.beside.Node
	}
	return err
}

func (p *moverPair) chooseIdentities(ctx context.Context, claims []string) error {
	id, findings, err := p.from.ChooseIdentity(dispatch.NonRoot, claims...)
	if err != nil {
		return p.job.Source.Wrap(err)
	}
	p.job.Report.Record(findings...)
	p.appUsers = p.from.AppUsers(ctx, claims...)
	id, p.asksFiles = learnUser(id, p.appUsers, p.job.Config.Movers)
	return p.runAs(ctx, id)
}

// runAs gives the sender an identity, and the receiver the same as far as it is admitted there.
func (p *moverPair) runAs(ctx context.Context, id capture.Identity) error {
	admitted, findings, err := p.to.AdmitIdentity(id)
	if err != nil {
		return p.job.Destination.Wrap(err)
	}
	p.job.Report.Record(findings...)
	p.identity, p.sendAs, p.receiveAs = id, id, writerFor(admitted, p.job.Config.TargetGroups)
	p.sendAs.Groups = slices.Concat(id.Groups, p.job.Config.SourceGroups)
	for _, c := range p.copies {
		chowns, why := p.kubeletChowns(ctx, c)
		c.groupOpens = chowns && admitted.FSGroup != nil
		c.shown.ReadAs, c.shown.WriteAs = p.sendAs.String(), p.receiveAs.String()
		c.shown.Ownership = describeOwnership(chowns, why, admitted.FSGroup, p.receiveAs)
	}
	return nil
}

func (p *moverPair) kubeletChowns(ctx context.Context, c *claimCopy) (chowns bool, why string) {
	if chowns, why = p.to.KubeletChowns(ctx, cmp.Or(c.existing, c.desired)); !chowns && c.isNew() && !c.changesClass() {
		// A class of the same name is the best guide to a volume that is yet to be made.
		if same, because := p.from.KubeletChowns(ctx, c.original); same {
			return true, "at the source " + because
		}
	}
	return chowns, why
}

func (p *moverPair) checkOwners(c *claimCopy, owners rsync.Owners) error {
	kept := ownersToKeep(owners, p.identity.User, p.to.ReassignsUser)
	if len(kept) < len(owners) && !p.receiveAs.IsRoot() {
		p.job.Report.Record(report.OwnersChanged.On(c.source, "the files of %s go to user %d, whom the app runs as in namespace %s",
			c.source.Short(), p.receiveAs.User, c.target.Namespace).AsNote())
	}
	findings, err := ownership{kept, p.receiveAs.User, p.appUsers, userChosen(p.job.Config.Movers), c.groupOpens}.check(c.source)
	p.job.Report.Record(findings...)
	return c.fail(err)
}

func (p *moverPair) sendingPod(copies []*claimCopy) *corev1.Pod {
	request := dispatch.PodRequest{Purpose: "send", Identity: p.sendAs, Placement: p.beside}
	for _, c := range copies {
		request.Mounts = append(request.Mounts, pods.Mount{Claim: c.source.Name, Path: c.dir(), ReadOnly: true})
	}
	return p.pod(p.from, request, p.job.Config.Source)
}

func (p *moverPair) receivingPod() *corev1.Pod {
	request := dispatch.PodRequest{Purpose: "receive", Identity: p.receiveAs, Placement: p.like, PullSecrets: p.from.PullSecrets()}
	for _, c := range p.copies {
		request.Mounts = append(request.Mounts, pods.Mount{Claim: c.target.Name, Path: c.dir()})
	}
	pod := p.pod(p.to, request, p.job.Config.Target)
	pod.Labels[linkLabel] = strings.ToLower(rand.Text()[:12])
	transfer.AsReceiver(pod)
	return pod
}

func (p *moverPair) pod(site *dispatch.Site, request dispatch.PodRequest, chosen corev1.ResourceRequirements) *corev1.Pod {
	pod := site.Pod(request)
	pod.Labels[record.NameLabel] = p.job.Migration
	transfer.AddTunnel(pod)
	site.Size(&pod.Spec.Containers[0], chosen, p.sizes)
	site.Size(&pod.Spec.Containers[1], p.job.Config.Tunnel, p.sizes)
	return pod
}

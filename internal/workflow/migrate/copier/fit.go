package copier

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/workflow/migrate/record"
)

func amounts(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}
}

// defaultSizes are a container's defaults, and then what they give way to where
// the movers would not fit. What the user chose never gives way.
var defaultSizes = []corev1.ResourceRequirements{
	{Requests: amounts("400m", "1Gi"), Limits: amounts("1", "1Gi")},
	{Requests: amounts("20m", "64Mi"), Limits: amounts("1", "1Gi")},
	{Requests: amounts("20m", "64Mi"), Limits: amounts("250m", "256Mi")},
}

// fitMovers gives the links the largest defaults with which all movers can run at once, as they must for the final copy.
func fitMovers(ctx context.Context, job *Job, links []*link, source, destination *movers) error {
	if len(links) == 0 {
		return nil
	}
	atSource := capacity{job.Source.Name(), source.sites, readNodes(ctx, job.Source.Client, job.Migration)}
	atDestination := capacity{job.Destination.Name(), destination.sites, nil}
	if job.SameCluster() { // They share the nodes, and perhaps a namespace.
		atSource.sites = maps.Clone(destination.sites)
		maps.Copy(atSource.sites, source.sites)
	} else {
		atDestination.nodes = readNodes(ctx, job.Destination.Client, job.Migration)
	}
	var first error
	for _, sizes := range defaultSizes {
		var senders, receivers []*corev1.Pod
		for _, l := range links {
			l.pair.sizes = sizes
			senders, receivers = append(senders, l.pair.sendingPod(l.pair.live())), append(receivers, l.pair.receivingPod())
		}
		if job.SameCluster() {
			senders, receivers = append(senders, receivers...), nil
		}
		if err := cmp.Or(atSource.fits(ctx, senders), atDestination.fits(ctx, receivers)); err != nil {
			first = cmp.Or(first, err)
			continue
		}
		if first != nil {
			job.Report.Record(report.MoversShrunk.Newf(
				"the movers' default sizes do not fit (%v); their containers ask for %s CPU and %s instead, with limits of %s and %s",
				first, sizes.Requests.Cpu(), sizes.Requests.Memory(), sizes.Limits.Cpu(), sizes.Limits.Memory()))
		}
		return nil
	}
	return report.Refusef("the movers do not fit: %w; make room, or lower "+
		"--source-rsync-pod-*, --target-rsync-pod-* and --stunnel-pod-*", first)
}

// capacity is what a cluster's quotas and nodes have left.
type capacity struct {
	cluster string
	sites   map[string]*dispatch.Site
	nodes   freeNodes
}

func (c capacity) fits(ctx context.Context, movers []*corev1.Pod) error {
	// A quota counts a namespace's movers together, wherever they run.
	together := map[string]*corev1.Pod{}
	for _, pod := range movers {
		if together[pod.Namespace] == nil {
			together[pod.Namespace] = &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: corev1.PodSpec{NodeName: "(several)"}}
		}
		all := &together[pod.Namespace].Spec
		all.Containers = append(all.Containers, pod.Spec.Containers...)
	}
	err := c.nodes.seat(movers)
	for namespace, pod := range together {
		err = cmp.Or(c.sites[namespace].Fits(ctx, pod), err)
	}
	if err != nil {
		return fmt.Errorf("in %s, %w", c.cluster, err)
	}
	return nil
}

// freeNodes is what each node has not yet promised to pods. It is empty if the user
// may not know; the scheduler then has the last word.
type freeNodes []freeNode

type freeNode struct {
	name        string
	cpu, memory int64 // thousandths of a core, and bytes
}

func requests(pod *corev1.Pod) (cpu, memory int64) {
	for _, c := range pod.Spec.Containers {
		cpu, memory = cpu+c.Resources.Requests.Cpu().MilliValue(), memory+c.Resources.Requests.Memory().Value()
	}
	return cpu, memory
}

func readNodes(ctx context.Context, client *cluster.Client, migration string) freeNodes {
	nodes, _ := cluster.Nodes.List(ctx, client, cluster.ListOptions{})
	free, index := make(freeNodes, len(nodes)), map[string]int{}
	for i, node := range nodes {
		free[i], index[node.Name] = freeNode{node.Name, node.Status.Allocatable.Cpu().MilliValue(), node.Status.Allocatable.Memory().Value()}, i
	}
	options := cluster.ListOptions{
		FieldSelector: "status.phase!=Succeeded,status.phase!=Failed", LabelSelector: record.NameLabel + "!=" + migration,
	}
	_ = client.List(ctx, cluster.Pods.Resource, options, func(o *object.Object) error {
		var pod corev1.Pod
		if i, known := index[o.Get("spec.nodeName").Str]; known && o.Decode(&pod) == nil {
			cpu, memory := requests(&pod)
			free[i].cpu, free[i].memory = free[i].cpu-cpu, free[i].memory-memory
		}
		return nil
	})
	return free
}

func (r freeNodes) seat(pods []*corev1.Pod) error {
	r = slices.Clone(r)
	for _, pod := range pods {
		cpu, memory := requests(pod)
		i := slices.IndexFunc(r, func(n freeNode) bool {
			return cmp.Or(pod.Spec.NodeName, n.name) == n.name && n.cpu >= cpu && n.memory >= memory
		})
		if i >= 0 {
			r[i].cpu, r[i].memory = r[i].cpu-cpu, r[i].memory-memory
		} else if len(r) > 0 {
			where := "no node has"
			if pod.Spec.NodeName != "" {
				where = "node " + pod.Spec.NodeName + " has no"
			}
			return fmt.Errorf("%s room for a mover that requests %dm CPU and %s", where, cpu, report.Size(memory))
		}
	}
	return nil
}

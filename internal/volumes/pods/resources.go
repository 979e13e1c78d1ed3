package pods

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Limits are what a namespace sets for the resources of its pods.
type Limits struct {
	Ranges []*corev1.LimitRange
	Quotas []*corev1.ResourceQuota
}

var sizedResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// A mover asks for little, since it must fit beside its workload on a full node.
// It has limits only where the settings or the namespace call for them.
var (
	defaultRequests = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
	}
	defaultLimits = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("1Gi"),
	}
)

// bounds are what a namespace allows of one resource, in thousandths.
type bounds struct {
	least, most            int64 // of a request or a limit
	requestRoom, limitRoom int64 // left in the quotas
	ratio                  int64 // of limit to request; 0 is any
	needsLimit             bool
}

func (l Limits) bounds(name corev1.ResourceName) bounds {
	b := bounds{most: math.MaxInt64, requestRoom: l.room(name, "requests."+name), limitRoom: l.room("limits." + name)}
	for _, quota := range l.Quotas {
		_, counted := quota.Spec.Hard["limits."+name]
		b.needsLimit = b.needsLimit || counted
	}
	for _, limitRange := range l.Ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypePersistentVolumeClaim {
				continue
			}
			if q, ok := item.Min[name]; ok {
				b.least = max(b.least, q.MilliValue())
			}
			if q, ok := item.Max[name]; ok {
				b.most, b.needsLimit = min(b.most, q.MilliValue()), true
			}
			if q, ok := item.MaxLimitRequestRatio[name]; ok && (b.ratio == 0 || q.MilliValue() < b.ratio) {
				b.ratio, b.needsLimit = q.MilliValue(), true
			}
			// Without a limit of its own a mover would get this one, however small.
			_, defaulted := item.Default[name]
			b.needsLimit = b.needsLimit || defaulted
		}
	}
	return b
}

// room returns the least that any unscoped quota has left under one of the names.
func (l Limits) room(names ...corev1.ResourceName) int64 {
	room := int64(math.MaxInt64)
	for _, quota := range l.Quotas {
		for _, name := range names {
			if hard, ok := quota.Spec.Hard[name]; ok && len(quota.Spec.Scopes) == 0 && quota.Spec.ScopeSelector == nil {
				used := quota.Status.Used[name]
				room = min(room, hard.MilliValue()-used.MilliValue())
			}
		}
	}
	return room
}

// CheckResources refuses requests and limits that no container could have.
func CheckResources(chosen corev1.ResourceRequirements) error {
	for _, name := range sizedResources {
		request, limit := chosen.Requests[name], chosen.Limits[name]
		if request.Sign() < 0 || limit.Sign() < 0 {
			return fmt.Errorf("a mover's %s cannot be negative", name)
		}
		if !limit.IsZero() && request.Cmp(limit) > 0 {
			return fmt.Errorf("a mover's %s request of %s is above its limit of %s; raise the limit or lower the request",
				name, &request, &limit)
		}
	}
	return nil
}

// SizeMover is Size with a mover's own defaults.
func (l Limits) SizeMover(c *corev1.Container, chosen corev1.ResourceRequirements) {
	l.Size(c, chosen, corev1.ResourceRequirements{Requests: defaultRequests})
}

// Size gives a mover's container its resources. It bends the defaults, and never
// what was chosen, to the namespace's bounds. Where neither has a limit, the
// container gets one only if the namespace calls for it.
func (l Limits) Size(c *corev1.Container, chosen, defaults corev1.ResourceRequirements) {
	sized := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, name := range sizedResources {
		b := l.bounds(name)
		request, requestChosen := thousandths(chosen.Requests, defaults.Requests, name)
		limit, limitChosen := thousandths(chosen.Limits, defaults.Limits, name)
		limited := limit > 0 // a limit of 0 is none
		if limitChosen = limitChosen && limited; !limitChosen {
			limit, _ = thousandths(defaults.Limits, defaultLimits, name)
			limit = max(within(limit, b.most, b.limitRoom), b.least)
			if requestChosen {
				limit = max(limit, request)
			}
		}
		if !requestChosen {
			request = min(max(within(request, b.requestRoom), b.least), limit)
		}
		if b.ratio > 0 && float64(limit)*1000 > float64(request)*float64(b.ratio) {
			if !requestChosen {
				request = int64(math.Ceil(float64(limit) * 1000 / float64(b.ratio)))
			} else if !limitChosen {
				limit = int64(float64(request) * float64(b.ratio) / 1000)
			}
		}
		sized.Requests[name] = quantity(name, request)
		if limited || b.needsLimit {
			sized.Limits[name] = quantity(name, limit)
		}
	}
	if c.Resources, c.Env = sized, nil; !sized.Limits.Memory().IsZero() {
		c.Env = []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: strconv.FormatInt(sized.Limits.Memory().Value()/4*3, 10)}}
	}
}

func thousandths(chosen, defaults corev1.ResourceList, name corev1.ResourceName) (n int64, isChosen bool) {
	q, isChosen := chosen[name]
	if !isChosen {
		q = defaults[name]
	}
	return q.MilliValue(), isChosen
}

// within lowers n to each ceiling that leaves any room at all.
func within(n int64, ceilings ...int64) int64 {
	for _, ceiling := range ceilings {
		if ceiling > 0 {
			n = min(n, ceiling)
		}
	}
	return n
}

func quantity(name corev1.ResourceName, thousandths int64) resource.Quantity {
	if name == corev1.ResourceMemory {
		return *resource.NewQuantity((thousandths+999)/1000, resource.BinarySI)
	}
	return *resource.NewMilliQuantity(thousandths, resource.DecimalSI)
}

// Check says why the namespace's quotas and limit ranges, or the sizes of the
// nodes, leave no room for pod.
func (l Limits) Check(pod *corev1.Pod, nodes []*corev1.Node) error {
	var problems []error
	if l.room(corev1.ResourcePods, "count/pods") < 1000 {
		problems = append(problems, fmt.Errorf("the quota of namespace %s has no room for another pod", pod.Namespace))
	}
	for _, name := range sizedResources {
		b := l.bounds(name)
		tooMuch := func(what string, n, allowed int64, where string) {
			if n > allowed {
				problems = append(problems, fmt.Errorf("a mover's %s %s of %s does not fit the %s %s",
					name, what, new(quantity(name, n)), new(quantity(name, max(allowed, 0))), where))
			}
		}
		var requests, limits, largestNode int64
		for _, c := range pod.Spec.Containers {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			requests, limits = requests+request.MilliValue(), limits+limit.MilliValue()
			tooMuch("limit", limit.MilliValue(), b.most, "that the LimitRange of namespace "+pod.Namespace+" allows")
			if request.MilliValue() < b.least {
				problems = append(problems, fmt.Errorf("a mover's %s request of %s is below the LimitRange of namespace %s",
					name, &request, pod.Namespace))
			}
		}
		tooMuch("request", requests, b.requestRoom, "left in the quota of namespace "+pod.Namespace)
		tooMuch("limit", limits, b.limitRoom, "left in the quota of namespace "+pod.Namespace)
		for _, node := range nodes {
			if allocatable := node.Status.Allocatable[name]; pod.Spec.NodeName == "" || pod.Spec.NodeName == node.Name {
				largestNode = max(largestNode, allocatable.MilliValue())
			}
		}
		if largestNode > 0 {
			tooMuch("request", requests, largestNode, "of the largest node that it could run on")
		}
	}
	return errors.Join(slices.CompactFunc(problems, func(a, b error) bool { return a.Error() == b.Error() })...)
}

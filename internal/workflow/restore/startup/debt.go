package startup

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/volumes/dispatch"
	"davit.dev/davit/internal/volumes/hooks"
	"davit.dev/davit/internal/workflow/restore/draft"
	"davit.dev/davit/internal/workflow/restore/mark"
)

// A debt is the hooks that a restore owes a workload.
type debt struct {
	hooks due
	init  initPlace
}

type due int

const (
	notDue due = iota
	dueNow
	// dueOnResume leaves a held Job's hooks to the restore that finds it resumed.
	dueOnResume
)

// initPlace is where an init hook runs, beside the pods that the restore makes itself.
type initPlace int

const (
	nowhere initPlace = iota
	inTemplate
	inStandIns
)

// situation is what the plan means for a workload.
type situation struct {
	// live is the workload as the plan saw it, or nil.
	live *object.Object
	// created says that the restore makes the workload, and restarted that it makes an existing one's pods anew.
	created, restarted bool
	suspended          bool
}

// debtIn makes hooks due if the workload gets new pods, or if an earlier restore of the backup did not get to them.
func (w *Workload) debtIn(s situation, backup string) (d debt) {
	anew := s.created || s.restarted
	owed := func(annotation string) bool { return s.live != nil && s.live.Annotation(annotation) == backup }
	switch {
	case !w.has((*model).hasHooks), s.suspended && !s.created, !anew && !owed(mark.HooksOwed):
		return debt{}
	case s.suspended:
		d.hooks = dueOnResume
	default:
		d.hooks = dueNow
	}
	switch {
	case s.created && w.Key.Is(object.Job) && w.template.hasInit() && w.template.hookMounts(dispatch.IsScratch):
		d.init = inTemplate // Each of a Job's pods is a first run, and a Job's template never changes.
	case w.has((*model).hasInit) && (anew || owed(mark.InitOwed)):
		d.init = inStandIns
	}
	return d
}

// chooseStandIns returns a model for each run of the init hook that no restored pod makes
// itself, given all the candidates. Pods that share all that the hook can write to share one run.
func (w *Workload) chooseStandIns(candidates []*model, runsOwnHook func(*model) bool) (standIns []*model) {
	seen := map[string]bool{}
	for _, p := range w.pods {
		if p.hasInit() && runsOwnHook(p) {
			seen[p.hookScope(w)] = true
		}
	}
	for _, p := range candidates {
		if scope := p.hookScope(w); !seen[scope] {
			seen[scope], standIns = true, append(standIns, p)
		}
	}
	return standIns
}

// initModels returns the pods with an init hook that the workload will have. It is empty for a DaemonSet that needs a node and has none.
func (w *Workload) initModels(d *draft.Draft, view View) []*model {
	models := slices.DeleteFunc(slices.Clone(w.models()), func(p *model) bool { return !p.hasInit() })
	switch last := len(models) - 1; {
	case last < 0:
	case w.Key.Is(object.DaemonSet) && models[0].hookMounts(isHostPath):
		var daemons []*model
		for _, node := range w.nodes(view, d.SameCluster) {
			daemons = append(daemons, models[0].asDaemonOn(node))
		}
		return daemons
	case w.Key.Is(object.StatefulSet) && models[last] == w.template:
		return append(models[:last], w.ordinalModels(d)...)
	case w.Key.Is(object.DaemonSet):
		slices.Reverse(models) // The template, unlike a pod, is tied to no node of the source.
	}
	return models
}

func isHostPath(v corev1.Volume) bool { return v.HostPath != nil }

func (p *model) hookMounts(matches func(corev1.Volume) bool) bool {
	return slices.ContainsFunc(hooks.InitVolumes(p.Pod, p.init), matches)
}

// asDaemonOn returns the model with the node and the tolerations that a DaemonSet's controller would give it.
func (p *model) asDaemonOn(node string) *model {
	daemon := p.copy()
	daemon.Spec.NodeName = ""
	dispatch.PinTo(&daemon.Spec, node)
	for _, taint := range []string{
		corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable,
	} {
		daemon.Spec.Tolerations = append(daemon.Spec.Tolerations,
			corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	return daemon
}

// hookScope is the same for pods whose init hooks would do the same work.
func (p *model) hookScope(w *Workload) string {
	var claims []string
	for _, v := range hooks.InitVolumes(p.Pod, p.init) {
		if v.PersistentVolumeClaim != nil {
			claims = append(claims, v.PersistentVolumeClaim.ClaimName)
		}
	}
	slices.Sort(claims)
	scope := fmt.Sprintf("%s %q %q", p.init.Image, p.init.Command, claims)
	if w.Key.Is(object.DaemonSet) && p.hookMounts(isHostPath) && p.Spec.Affinity != nil {
		scope += p.Spec.Affinity.NodeAffinity.String()
	}
	return scope
}

// ordinalModels returns a StatefulSet's template as each of the pods that it has, or has claims for.
func (w *Workload) ordinalModels(d *draft.Draft) (models []*model) {
	set := w.item.Object
	templates, first := w.template.ClaimTemplates, set.Get("spec.ordinals.start").Int()
	replicas := set.Get("spec.replicas").Int()
	for i := int64(0); ; i++ {
		pod := w.template.copy()
		pod.Name += "-" + strconv.FormatInt(first+i, 10)
		kept := len(templates) == 0 && i == 0
		for _, c := range templates {
			source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c + "-" + pod.Name}
			pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == c })
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: c, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
			kept = kept || d.Item(object.ClaimKey(pod.Namespace, source.ClaimName)) != nil
		}
		if i >= replicas && (replicas > 0 || !kept) {
			return models
		}
		models = append(models, pod)
	}
}

package plan

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/internal/model/object"
)

// orderBackends puts the workloads behind a Service ahead of the webhooks and
// APIServices that call it. Those that the cluster calls already, or must call
// to store a custom resource, do not wait for their phase.
func (g *graph) orderBackends(webhooks []*object.Object) {
	var urgent []*Step
	for _, s := range g.steps {
		if s.Desired == nil {
			continue
		}
		if g.ranks[s].phase == phaseGate {
			s.Needs = append(s.Needs, g.backendsOf(s.Desired.Object)...)
		}
		if service := g.set.byKey.apiServiceOf(s.Desired.Object); service != nil {
			s.Needs = append(s.Needs, service)
		}
	}
	for _, s := range g.convertedDefinitions() {
		urgent = append(urgent, g.backendsOf(s.Desired.Object)...)
	}
	for _, configuration := range webhooks {
		urgent = append(urgent, g.backendsOf(configuration)...)
	}
	for _, s := range urgent {
		g.ranks[s] = rank{wave: g.ranks[s].wave, phase: phaseBase}
	}
}

// convertedDefinitions returns the CRDs with desired objects in another version than the stored one.
func (g *graph) convertedDefinitions() []*Step {
	var definitions []*Step
	seen := map[schema.GroupVersionKind]bool{}
	for _, s := range g.set.writes {
		version := s.Key.GroupKind().WithVersion(s.Resource.Version)
		if seen[version] {
			continue
		}
		seen[version] = true
		crd := g.set.byKey.definitionOf(s.Resource)
		if crd != nil && crd.Desired.Object.Get("spec.versions.#(storage==true).name").Str != version.Version {
			definitions = append(definitions, crd)
		}
	}
	return definitions
}

// backendsOf returns the desired workloads behind the desired Services that caller names.
func (g *graph) backendsOf(caller *object.Object) []*Step {
	var backends []*Step
	for _, reference := range g.set.relations.Uses(caller, object.Service) {
		service := g.set.byKey.desiredStep(reference.To)
		if service == nil {
			continue
		}
		selector := service.Desired.Object.Get("spec.selector").Map()
		for _, s := range g.set.writes {
			if s.Workload && s.Key.Namespace == service.Key.Namespace && g.selects(selector, s.Desired.Object) {
				backends = append(backends, s)
			}
		}
	}
	return backends
}

func (g *graph) selects(selector map[string]gjson.Result, workload *object.Object) bool {
	podSpec, _ := g.set.relations.PodSpecPath(workload.Key.GroupKind())
	labels := workload.Get(strings.Join(slices.Concat(podSpec[:len(podSpec)-1], []string{"metadata", "labels"}), ".")).Map()
	for name, value := range selector {
		if labels[name].Str != value.Str {
			return false
		}
	}
	return len(selector) > 0
}

// holdOperators keeps an operator from starting before those of its custom
// resources that wait for a volume, which no barrier covers. An operator is
// known by the rights of its account.
func (g *graph) holdOperators() {
	waiting := map[string][]*Step{}
	for _, s := range g.steps {
		if g.waitsForTask[s] && g.ranks[s].phase == phaseCustom && s.Desired != nil && s.Desired.Status != nil {
			waiting[s.Key.Group] = append(waiting[s.Key.Group], s)
		}
	}
	if len(waiting) == 0 {
		return
	}
	groups := g.groupsByAccount()
	for _, s := range g.steps {
		if !s.Workload || g.ranks[s].phase != phaseWorkload {
			continue
		}
		for _, account := range g.set.relations.Uses(s.Desired.Object, object.ServiceAccount) {
			for _, group := range groups[account.To] {
				s.After = append(s.After, waiting[group]...)
				g.waitsForTask[s] = g.waitsForTask[s] || len(waiting[group]) > 0
			}
		}
	}
}

// groupsByAccount returns the API groups that the desired bindings grant each ServiceAccount by name.
func (g *graph) groupsByAccount() map[object.Key][]string {
	groups := map[object.Key][]string{}
	for _, s := range g.set.writes {
		if !s.Key.Is(object.RoleBinding) && !s.Key.Is(object.ClusterRoleBinding) {
			continue
		}
		for _, role := range s.Needs {
			if !role.Key.Is(object.Role) && !role.Key.Is(object.ClusterRole) {
				continue
			}
			for _, group := range role.Desired.Object.Get("rules.#.apiGroups|@flatten").Array() {
				for _, account := range g.set.relations.Uses(s.Desired.Object, object.ServiceAccount) {
					groups[account.To] = append(groups[account.To], group.Str)
				}
			}
		}
	}
	return groups
}

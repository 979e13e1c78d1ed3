package relation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/model/object"
)

// Rule is one row of the table: a way in which an object names another.
type Rule struct {
	// Forward says that selection brings the target along with the referrer,
	// and Backward the referrer along with the target.
	Forward, Backward bool
	// ForwardReason, followed by the referrer's key, explains a target that
	// came along; BackwardReason, followed by the target's, a referrer.
	ForwardReason, BackwardReason string
	// Orders says that the target is created before the referrer.
	Orders bool

	path             object.Path
	when             []condition
	to               schema.GroupKind
	optional, series bool
	format           *format
	defaultName      string
	// These start where path ends, and are nil if not given.
	name, namespace, kind, group, apiVersion, optionalIf object.Path
}

// The rules that hold for objects of every kind. Compare Reference.Rule with them.
var (
	// InNamespace leads from a namespaced object to its Namespace.
	InNamespace = &Rule{Forward: true, ForwardReason: "namespace of", Orders: true}
	// DefinedBy leads from a custom resource to its CustomResourceDefinition.
	// Discovery does not say which kinds are custom, so there may be none.
	DefinedBy = &Rule{Forward: true, ForwardReason: "defines", Orders: true}
	// OwnedBy leads from an object to each of its owners.
	OwnedBy = &Rule{Orders: true}
)

type condition struct {
	path  object.Path
	value string
}

// compiled is a Relation that was found sound.
type compiled struct {
	from    []schema.GroupKind
	rules   []*Rule
	podSpec object.Path
}

func compile(r v1alpha1.Relation) (compiled, error) {
	var c compiled
	p := &parser{}
	if len(r.Spec.From) == 0 {
		p.fail("spec.from", errors.New("name the kinds that hold the references, such as Widget.example.com"))
	}
	for _, kind := range r.Spec.From {
		c.from = append(c.from, p.kind("spec.from", kind))
	}
	if c.podSpec = p.path("spec.podSpec", r.Spec.PodSpec); slices.Contains(c.podSpec, object.EachItem) {
		p.fail("spec.podSpec", errors.New("it must lead to one pod spec, not through a list"))
	}
	for i, reference := range r.Spec.References {
		c.rules = append(c.rules, p.rule(fmt.Sprintf("spec.references[%d].", i), reference))
	}
	for _, at := range r.Spec.NamespaceSelectors {
		p.path("spec.namespaceSelectors", at)
		for _, reference := range selectorTerms(at) {
			c.rules = append(c.rules, p.rule("spec.namespaceSelectors.", reference))
		}
	}
	if len(c.rules) == 0 && c.podSpec == nil {
		p.fail("spec", errors.New("give references, podSpec or namespaceSelectors"))
	}
	if p.err != nil {
		return c, fmt.Errorf("relation %q: %w", r.Name, p.err)
	}
	return c, nil
}

// namespaceNameLabel is the label in which the API server repeats a Namespace's name.
const namespaceNameLabel = "kubernetes.io/metadata.name"

// selectorTerms are the places in which a label selector names namespaces.
func selectorTerms(at string) []v1alpha1.Reference {
	label := v1alpha1.Reference{
		Path: at + ".matchLabels", Name: "['" + namespaceNameLabel + "']",
		To: object.Namespace.String(), Optional: true, Follow: v1alpha1.FollowNone, Order: v1alpha1.OrderNone,
	}
	expression := label
	expression.Path, expression.Name = at+".matchExpressions[]", "values[]"
	expression.When = map[string]string{"key": namespaceNameLabel}
	return []v1alpha1.Reference{label, expression}
}

// parser reads a relation's fields and keeps the first fault.
type parser struct{ err error }

func (p *parser) fail(field string, err error) {
	if p.err == nil && err != nil {
		p.err = fmt.Errorf("%s: %w", field, err)
	}
}

func (p *parser) path(field, text string) object.Path {
	parsed, err := object.ParsePath(text)
	p.fail(field, err)
	return parsed
}

func (p *parser) kind(field, text string) schema.GroupKind {
	kind, err := object.ParseKind(text)
	p.fail(field, err)
	return kind
}

func (p *parser) oneOf(field, value string, allowed ...string) {
	if !slices.Contains(allowed, value) {
		p.fail(field, fmt.Errorf("%q is not one of %s", value, strings.Join(allowed, ", ")))
	}
}

func (p *parser) rule(at string, r v1alpha1.Reference) *Rule {
	follow, order := cmp.Or(r.Follow, v1alpha1.FollowForward), cmp.Or(r.Order, v1alpha1.OrderTargetFirst)
	p.oneOf(at+"follow", string(follow), "Forward", "Backward", "Both", "None")
	p.oneOf(at+"order", string(order), "TargetFirst", "None")
	rule := &Rule{
		Forward:        follow == v1alpha1.FollowForward || follow == v1alpha1.FollowBoth,
		Backward:       follow == v1alpha1.FollowBackward || follow == v1alpha1.FollowBoth,
		ForwardReason:  cmp.Or(r.ForwardReason, "used by"),
		BackwardReason: cmp.Or(r.BackwardReason, "refers to"),
		Orders:         order == v1alpha1.OrderTargetFirst,
		path:           p.path(at+"path", r.Path),
		name:           p.path(at+"name", r.Name),
		namespace:      p.path(at+"namespace", r.Namespace),
		optionalIf:     p.path(at+"optionalIf", r.OptionalIf),
		optional:       r.Optional,
		series:         r.Series,
		defaultName:    r.DefaultName,
	}
	if rule.name == nil {
		p.fail(at+"name", errors.New("give the path of the target's name"))
	}
	if slices.Contains(rule.namespace, object.EachItem) {
		p.fail(at+"namespace", errors.New("it must lead to one value; move the list into path"))
	}
	if r.Series && (r.To == "" || rule.Backward) {
		p.fail(at+"series", errors.New("a series needs to, and cannot be followed backwards"))
	}
	switch fields := r.ToFields; {
	case fields == nil && r.To != "":
		rule.to = p.kind(at+"to", r.To)
	case fields != nil && fields.Kind != "" && r.To == "":
		rule.kind = p.path(at+"toFields.kind", fields.Kind)
		rule.group = p.path(at+"toFields.group", fields.Group)
		rule.apiVersion = p.path(at+"toFields.apiVersion", fields.APIVersion)
	default:
		p.fail(at+"to", errors.New("give the target's kind, in either to or toFields.kind"))
	}
	for field, value := range r.When {
		rule.when = append(rule.when, condition{p.path(at+"when", field), value})
	}
	if r.Format != "" {
		var err error
		rule.format, err = parseFormat(r.Format)
		p.fail(at+"format", err)
	}
	return rule
}

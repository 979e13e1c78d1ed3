package plan

import (
	"context"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
)

// waitsFor reports whether s starts only after a step that is named so has ended. It fails the test on a cycle.
func waitsFor(t *testing.T, s *Step, name string, path ...*Step) bool {
	if slices.Contains(path, s) {
		t.Fatalf("%s waits for itself", s.Key)
	}
	return slices.ContainsFunc(slices.Concat(s.Needs, s.After), func(other *Step) bool {
		return other.Key.Name == name || other.Run != nil && other.Reason == name || waitsFor(t, other, name, append(path, s)...)
	})
}

func TestOrder(t *testing.T) {
	const (
		web     = "Deployment web | spec: {template: {metadata: {labels: {app: web}}, spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}}"
		service = "Service front | spec: {selector: {app: web}}"
		webhook = "ValidatingWebhookConfiguration gate | webhooks: [{clientConfig: {service: {namespace: shop, name: front}}}]"
	)
	app := list(webhook, web, "Widget widget", service, "PersistentVolumeClaim data", "Namespace shop", "ResourceQuota quota", "Deployment other")
	withFill := func(in *Input) {
		in.Tasks = []Task{{Name: "fill", Needs: []object.Key{obj(app[4]).Key}, Run: func(context.Context) error { return nil }}}
		in.Tasks[0].Before = append(in.Tasks[0].Before, obj(web).Key)
	}
	for name, test := range map[string]struct {
		world
		// In a rule, "a<b" has b wait for a, and "a!b" does not.
		rules string
	}{
		"writes":       {world{desired: app}, "shop<data data<widget widget<web web<gate other<quota web!other"},
		"deletions":    {world{live: app, removed: app}, "gate<widget widget<web web<data data<shop"},
		"waves":        {world{desired: app[1:], adjust: first(func(d *Desired) { d.Wave = -1 })}, "data<web widget<other"},
		"a later wave": {world{desired: list("ConfigMap late", "Deployment other"), adjust: first(func(d *Desired) { d.Wave = 1 })}, "other<late"},
		"a task holds up only those who need it, and gates": {world{desired: app, adjust: withFill}, "data<fill fill<web fill!other fill<quota"},
		"the backend of a live webhook comes first":         {world{live: list(webhook), desired: app[1:]}, "web<widget web<other"},
		"an owner comes first where that is free":           {world{desired: list("Secret b "+ownedBy("ConfigMap a"), "ConfigMap a")}, "a<b"},
		"owners in a circle":                                {world{desired: list("Secret b "+ownedBy("ConfigMap a"), "ConfigMap a "+ownedBy("Secret b"))}, "a<b b!a"},
	} {
		t.Run(name, func(t *testing.T) {
			p := test.plan(t)
			steps := slices.Concat(p.Writes, p.Deletes)
			for rule := range strings.FieldsSeq(test.rules) {
				earlier, later, waits := strings.Cut(rule, "<")
				if !waits {
					earlier, later, _ = strings.Cut(rule, "!")
				}
				s := steps[slices.IndexFunc(steps, func(s *Step) bool { return s.Key.Name == later || s.Reason == later })]
				if waitsFor(t, s, earlier) != waits {
					t.Errorf("%s does not hold", rule)
				}
			}
		})
	}
}

package rights

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

// Lacks asks the cluster after every right of the scope, and returns a finding for each need that is not met.
func (s Scope) Lacks(ctx context.Context, client *cluster.Client, catalog *object.Catalog) (report.Findings, error) {
	var denied sync.Map
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(client.Concurrency())
	for r := range s.rights(catalog) {
		g.Go(func() error {
			plural, subresource, _ := strings.Cut(r.Resource, "/")
			allowed, err := client.Allowed(ctx, authorizationv1.ResourceAttributes{
				Namespace: r.namespace, Verb: r.verb, Group: r.Group, Resource: plural, Subresource: subresource,
			})
			if !allowed {
				denied.Store(r, true)
			}
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return nil, fmt.Errorf("ask for your rights: %w", err)
	}
	return s.judge(catalog, func(r right) bool { _, is := denied.Load(r); return is }), nil
}

// rights returns all that the scope needs.
func (s Scope) rights(catalog *object.Catalog) map[right]bool {
	rights := map[right]bool{}
	for _, n := range needs {
		for _, r := range s.rightsOf(n, catalog) {
			rights[r] = true
		}
	}
	return rights
}

// judge names each denied right once, under the worst need that has it.
func (s Scope) judge(catalog *object.Catalog, isDenied func(right) bool) (findings report.Findings) {
	named := map[right]bool{}
	for _, code := range []report.Code{required, partial, optional} {
		for _, n := range needs {
			lacking := slices.DeleteFunc(s.rightsOf(n, catalog), func(r right) bool { return n.code != code || named[r] || !isDenied(r) })
			for _, r := range lacking {
				named[r] = true
			}
			if len(lacking) > 0 {
				findings = append(findings, code.Newf("you may not %s, which davit needs to %s", describe(lacking), n.purpose).
					Remedyf("have an admin apply what `%s` prints", s.command()))
			}
		}
	}
	return findings
}

// describe gives words such as "create or delete pods in shop".
func describe(rights []right) string {
	var verbs []string
	resources, namespaces := map[string]bool{}, map[string]bool{}
	for _, r := range rights {
		if !slices.Contains(verbs, r.verb) {
			verbs = append(verbs, r.verb)
		}
		resources[strings.Replace(r.Resource, "*", "every kind", 1)], namespaces[r.namespace] = true, true
	}
	where := "cluster-wide"
	if !namespaces[""] {
		where = "in " + report.Some(slices.Sorted(maps.Keys(namespaces)), 3)
	}
	return fmt.Sprintf("%s %s %s", strings.Join(verbs, " or "), report.Some(slices.Sorted(maps.Keys(resources)), 8), where)
}

// command returns the one that prints the scope's RBAC.
func (s Scope) command() string {
	command := "davit doctor rbac " + s.Jobs.String()
	if !s.isWholeCluster() {
		command += " -n " + strings.Join(s.Namespaces, ",")
	}
	if s.Records != "" {
		command += " --record-namespace " + s.Records
	}
	return command
}

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/test/lab/labtest"
	"davit.dev/davit/test/lab/need"
)

func testStoppedOperator(t *testing.T, s *claimSite) {
	var deletions, checks []func()
	for _, server := range s.servers() {
		for _, policy := range []v1alpha1.ReclaimPolicy{deletePolicy, retainPolicy} {
			u := s.claimant(t, server)
			class := ofClass(u.class("class", policy))
			first, second := u.filled("first", class), u.filled("second", class)
			deletions = append(deletions, func() {
				u.deleteClaim("first")
				u.deleteResource(first.Name)
				u.deleteResource(second.Name)
				u.deleteClaim("second")
			})
			checks = append(checks, func() {
				for claim, r := range map[string]*v1alpha1.ManagedResource{"first": first, "second": second} {
					awaitGone(u, cluster.ManagedClaims, claim)
					awaitGone(u, cluster.ManagedResources, r.Name)
					if policy == retainPolicy {
						u.wantNote(server.Admin(), r.ExternalName(), u.namespace)
					}
				}
				if policy == deletePolicy {
					u.wantExternals()
				}
			})
		}
	}
	for _, step := range slices.Concat([]func(){func() { s.operator.kill() }}, deletions, []func(){s.startOperator}, checks) {
		step()
	}
}

func testKilledCreation(u *claimant) {
	created := u.gated().hold(u.t, http.MethodPut, u.namespace, true)
	u.claim("c", ofClass(u.class("class", deletePolicy)))
	created()
	u.operator.kill()
	u.startOperator()
	u.wantExternals(u.bound("c").ExternalName())
	u.removeClaim("c")
	u.wantExternals()
}

// A release revokes the credentials of the claim in the status, so that must be there before it has any.
func testKilledGrant(u *claimant) {
	asked := u.gated().hold(u.t, http.MethodPost, "", false)
	name := u.resource("r", retainPolicy)
	u.claim("c", ofResource(name))
	asked()
	u.operator.kill()
	defer u.startOperator()
	r, err := cluster.ManagedResources.Get(u.t.Context(), u.api, "", name)
	if u.must(err); !r.IsBoundTo(r.Status.ClaimUID) {
		u.t.Errorf("credentials were asked for while the status was %+v", r.Status)
	}
}

// A claimHistory is what one claimant has done under one policy.
type claimHistory struct {
	*claimant
	policy v1alpha1.ReclaimPolicy
	// live are the claims that were not deleted, of all that were created.
	live    []string
	created int
	// written are the external resources that hold a note.
	written []string
}

func (h *claimHistory) resources() []*v1alpha1.ManagedResource {
	all, err := cluster.ManagedResources.List(h.t.Context(), h.api, cluster.ListOptions{})
	h.must(err)
	return slices.DeleteFunc(all, func(r *v1alpha1.ManagedResource) bool { return !strings.HasPrefix(r.Name, h.namespace) })
}

func (h *claimHistory) step(random *rand.Rand) {
	switch choice := random.IntN(10); {
	case len(h.live) == 0 || choice < 3:
		name := fmt.Sprintf("c%d", h.created)
		h.created, h.live = h.created+1, append(h.live, name)
		h.claim(name, ofClass(h.namespace+"-class"))
	case choice < 5:
		name := h.live[random.IntN(len(h.live))]
		external := h.bound(name).ExternalName()
		h.must(h.server.Write(h.t.Context(), h.keys(name), external, h.namespace))
		h.written = append(h.written, external)
	case choice < 8:
		i := random.IntN(len(h.live))
		h.deleteClaim(h.live[i])
		h.live = slices.Delete(h.live, i, i+1)
	case choice < 9:
		// The draw does not depend on how far the operator has come.
		if i, all := random.Int(), h.resources(); len(all) > 0 {
			h.deleteResource(all[i%len(all)].Name)
		}
	default:
		// The newest claim has a resource, and the operator is likely in the midst of its work.
		labtest.Eventually(h.t, func() error {
			if !slices.ContainsFunc(h.resources(), func(r *v1alpha1.ManagedResource) bool { return r.Spec.ClaimRef.Name == h.live[len(h.live)-1] }) {
				return errors.New("the claim has no resource")
			}
			return nil
		})
		h.operator.kill()
		h.startOperator()
	}
}

func (h *claimHistory) check() {
	for _, name := range h.live {
		h.bound(name)
		h.deleteClaim(name)
	}
	labtest.Eventually(h.t, func() error {
		claims, err := cluster.ManagedClaims.List(h.t.Context(), h.api, cluster.ListOptions{Namespace: h.namespace})
		if left := len(h.resources()); len(claims) > 0 || left > 0 && h.policy == deletePolicy {
			err = fmt.Errorf("%d claims and %d resources are left", len(claims), left)
		}
		return err
	})
	if h.policy == deletePolicy {
		h.wantExternals()
		return
	}
	for _, r := range h.resources() {
		h.removeResource(r.Name)
	}
	for _, external := range h.written {
		h.wantNote(h.server.Admin(), external, h.namespace)
	}
	seen := map[string]bool{}
	for _, external := range h.externals() {
		claim := strings.Split(external, "-")[1]
		if seen[claim] {
			h.t.Errorf("claim %s made several of %v", claim, h.externals())
		}
		seen[claim] = true
	}
}

func testRandomClaims(t *testing.T, s *claimSite) {
	need.Slow(t, "kills davit at many points")
	const seed, steps = 9, 100
	random := rand.New(rand.NewPCG(seed, seed))
	var histories []*claimHistory
	for _, server := range s.servers() {
		for _, policy := range []v1alpha1.ReclaimPolicy{deletePolicy, retainPolicy} {
			h := &claimHistory{claimant: s.claimant(t, server), policy: policy}
			h.class("class", policy)
			histories = append(histories, h)
		}
	}
	kills := 0
	for range steps {
		before := s.operator
		if histories[random.IntN(len(histories))].step(random); s.operator != before {
			kills++
		}
	}
	if kills < 3 {
		t.Errorf("this seed kills the operator only %d times", kills)
	}
	for _, h := range histories {
		t.Logf("%s, %s: %d claims, %d notes, %d kills in all", h.server.Name(), h.policy, h.created, len(h.written), kills)
		h.check()
	}
}

func testRemovedKinds(u *claimant) {
	r := u.filled("c", ofClass(u.class("class", deletePolicy)))
	u.c.Kubectl(u.t, "delete", "crd", "managedresourceclaims.davit.dev", "--wait=false")
	u.wantResource(r.Name, v1alpha1.Released, "Released")
	u.wantNote(u.server.Admin(), r.ExternalName(), u.namespace)
}

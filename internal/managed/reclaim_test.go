package managed

import (
	"testing"

	"davit.dev/davit/api/v1alpha1"
)

func TestWhatBecomesOfAResource(t *testing.T) {
	const bound = "status: {bindingPhase: Bound, claimUID: mine}"
	living, going := newClaim(""), newClaim("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}")
	for name, test := range map[string]struct {
		resource                 *resource
		claim                    *claim
		phase                    v1alpha1.BindingPhase
		underRetain, underDelete duty
	}{
		"free":                            {bucket(""), nil, v1alpha1.Unbound, serve, serve},
		"reserved for a claim to come":    {bucket("", of("")), nil, v1alpha1.Unbound, serve, serve},
		"taken, and not yet served":       {bucket("", of("mine")), living, v1alpha1.Unbound, serve, serve},
		"bound":                           {bucket(bound, of("mine")), living, v1alpha1.Bound, serve, serve},
		"deleted while its claim lives":   {bucket(bound, of("mine"), deleted), living, v1alpha1.Bound, serve, serve},
		"its claim is being deleted":      {bucket(bound, of("mine")), going, v1alpha1.Released, retain, deleteResource},
		"its claim is gone":               {bucket(bound, of("mine")), nil, v1alpha1.Released, retain, deleteResource},
		"its claim was made again":        {bucket("", of("earlier")), living, v1alpha1.Released, retain, deleteResource},
		"released and deleted":            {bucket(bound, of("mine"), deleted), nil, v1alpha1.Released, letGo, destroy},
		"free and deleted":                {bucket("", deleted), nil, v1alpha1.Unbound, letGo, destroy},
		"deleted, with another's address": {bucket("", deleted, unowned), nil, v1alpha1.Unbound, letGo, letGo},
	} {
		for policy, want := range map[v1alpha1.ReclaimPolicy]duty{
			"": test.underRetain, v1alpha1.ReclaimRetain: test.underRetain, v1alpha1.ReclaimDelete: test.underDelete,
		} {
			test.resource.Spec.ReclaimPolicy = policy
			b := bindingOf(test.resource, test.claim)
			if got := dutyOf(test.resource, b); b.phase != test.phase || got != want {
				t.Errorf("%s, under %q: %s and %s, want %s and %s", name, policy, b.phase, got, test.phase, want)
			}
		}
	}
}

func TestAResourceOwnsOnlyWhatIsFreeOrAdopted(t *testing.T) {
	rival := bucket("", func(r *resource) { r.UID = "rival" })
	for name, test := range map[string]struct {
		spec            string
		all             []*resource
		exists, allowed bool
	}{
		"free":                {"", nil, false, true},
		"a stranger's":        {"", nil, true, false},
		"adopted":             {"adoptionPolicy: Adopt", nil, true, true},
		"another resource's":  {"adoptionPolicy: Adopt", []*resource{rival}, true, false},
		"not yet made by one": {"", []*resource{rival}, false, false},
	} {
		if err := mayOwn(bucket("spec: {"+test.spec+"}", unowned), test.all, test.exists); (err == nil) != test.allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestADeletedClaimWaitsForThePolicy(t *testing.T) {
	const deleting, released = "spec: {reclaimPolicy: Delete}, ", "status: {bindingPhase: Released}"
	for name, test := range map[string]struct {
		resource *resource
		reason   string
	}{
		"another claim's":         {bucket(deleting, of("other")), ""},
		"retained, not yet noted": {bucket("", of("mine")), reasonDeleting},
		"retained":                {bucket(released, of("mine")), ""},
		"to be deleted":           {bucket(deleting+released, of("mine")), reasonDeleting},
		"which fails":             {bucket(deleting+"status: {conditions: [{type: Ready, status: 'False', reason: Failed}]}", of("mine")), reasonFailed},
		"only others' finalizers": {bucket(deleting, of("mine"), deleted, removeFinalizer), ""},
	} {
		if err := pendingRelease(newClaim(""), []*resource{test.resource}); reasonOf(err) != test.reason {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyWhatIsReleasedAndRetainedIsHandedOn(t *testing.T) {
	former := v1alpha1.ClaimReference{Namespace: "shop", Name: "db", UID: "earlier"}
	for name, test := range map[string]struct {
		handover
		allowed bool
	}{
		"released":               {handover{from: former, released: true}, true},
		"reserved":               {handover{from: v1alpha1.ClaimReference{Name: "db"}}, true},
		"free":                   {handover{}, false},
		"in use":                 {handover{from: former}, false},
		"about to be destroyed":  {handover{from: former, released: true, destroyed: true}, false},
		"to a claim that cannot": {handover{from: former, released: true, obstacle: "is bound"}, false},
	} {
		if err := test.check(test.claim); (err == nil) != test.allowed {
			t.Errorf("%s: %v", name, err)
		}
	}
}

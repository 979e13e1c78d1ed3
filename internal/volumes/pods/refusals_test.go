package pods

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARefusalThatLastsEndsTheWait(t *testing.T) {
	const provision, attach, mount = "ProvisioningFailed", "FailedAttachVolume", "FailedMount"
	seen := func(from, to int64, reason, message string) *corev1.Event {
		return &corev1.Event{Reason: reason, Message: message, FirstTimestamp: metav1.Unix(from*60, 0), LastTimestamp: metav1.Unix(to*60, 0)}
	}
	type events = []*corev1.Event
	lasting := func(reason, message string) events { return events{seen(0, 20, reason, message)} }
	for name, test := range map[string]struct {
		events events
		ends   bool
	}{
		"no permission":           {lasting(provision, "code = PermissionDenied"), true},
		"no credentials":          {lasting(provision, "code = Unauthenticated"), true},
		"no source":               {lasting(provision, "code = NotFound"), true},
		"an unmet condition":      {lasting(provision, "code = FailedPrecondition"), true},
		"a missing Secret":        {lasting(mount, `secret "key" not found`), true},
		"a bad file system":       {lasting(mount, "code = Internal desc = wrong fs type, bad superblock"), true},
		"a denied attachment":     {lasting(attach, "code = PermissionDenied"), true},
		"a new text each time":    {events{seen(0, 0, mount, "denied 1"), seen(9, 9, mount, "denied 2")}, true},
		"between routine events":  {append(lasting(provision, "code = NotFound"), seen(0, 21, "ExternalProvisioning", "waiting")), true},
		"a short refusal":         {events{seen(0, 3, provision, "code = NotFound")}, false},
		"one that has passed":     {append(lasting(mount, "denied"), seen(21, 21, "Pulling", "image")), false},
		"with progress between":   {append(lasting(provision, "code = NotFound"), seen(1, 18, provision, "code = Aborted")), false},
		"a snapshot not ready":    {lasting(provision, "snapshot s is not Ready"), false},
		"a driver that is away":   {lasting(provision, "code = Unavailable"), false},
		"a slow attachment":       {lasting(attach, "code = DeadlineExceeded"), false},
		"a mount under way":       {lasting(mount, "code = Aborted"), false},
		"a busy node plugin":      {lasting(mount, "code = Unavailable"), false},
		"another node letting go": {lasting(attach, "Multi-Attach error for volume"), false},
	} {
		event, refused := mostTelling(test.events), refusedFor(test.events)
		s := startup{pod: reader(corev1.PodStatus{}), event: event, refusedFor: refused}
		if event.Reason == provision {
			s = startup{pod: s.pod, unbound: []unboundClaim{{event: event, refusedFor: refused}}}
		}
		if err := s.obstacle(); err != nil {
			t.Errorf("%s: events from before the wait end it: %v", name, err)
		}
		s.waited = time.Hour
		if err := s.obstacle(); (err != nil) != test.ends || err != nil && !strings.Contains(err.Error(), event.Message) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

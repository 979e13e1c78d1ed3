package cluster

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// fill takes slots until one would have to be waited for.
func fill(t *testing.T, l *limiter) (taken int) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for l.acquire(ended) == nil {
		taken++
	}
	return taken
}

func TestConcurrencyHalvesUnderThrottlingAndComesBack(t *testing.T) {
	l := newLimiter(8)
	round := func(throttled bool) int {
		taken := fill(t, l)
		for range taken {
			l.release(throttled)
		}
		return taken
	}
	if first, second := round(true), round(false); first != 8 || second > 4 {
		t.Errorf("%d requests went at once, and %d after they were throttled", first, second)
	}
	for range 20 {
		round(false)
	}
	if last := round(false); last != 8 {
		t.Errorf("%d requests go at once after a quiet spell, want the cap of 8", last)
	}
}

func TestRetryAfterCountsWhateverTheBody(t *testing.T) {
	for _, body := range []string{"slow down", `{"kind": "Status", "code": 429}`, `{"kind": "Status", "code": 429, "details": {"retryAfterSeconds": 1}}`} {
		err := statusError(request{method: http.MethodGet}, &http.Response{
			StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}, Body: io.NopCloser(strings.NewReader(body)),
		})
		if seconds, _ := apierrors.SuggestsClientDelay(err); seconds != 7 || !apierrors.IsTooManyRequests(err) {
			t.Errorf("the answer %s gives a delay of %d s and %v", body, seconds, err)
		}
	}
}

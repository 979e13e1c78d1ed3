package tenant

import (
	"bytes"
	"io"
	"net/http"
	"regexp"

	"github.com/tidwall/gjson"

	"davit.dev/davit/internal/store/backend"
)

const statusLimit = 1 << 20

// streamPath is where any reply but a switch of protocols is a failure.
var streamPath = regexp.MustCompile(`/namespaces/[^/]+/pods/[^/]+/(exec|portforward)$`)

// statusesOnly drops what a server says about a failure, unless it is an API
// server's Status. A tenant's kubeconfig may name any server that the operator reaches.
type statusesOnly struct{ next http.RoundTripper }

func (t statusesOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, backend.WithoutReply(err)
	}
	switching := reply.StatusCode == http.StatusSwitchingProtocols
	if switching || reply.StatusCode < http.StatusMultipleChoices && !streamPath.MatchString(r.URL.Path) {
		return reply, nil
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(reply.Body, statusLimit)) // What is cut off is no Status.
	if !gjson.ValidBytes(body) || gjson.GetBytes(body, "kind").Str != "Status" {
		body = []byte(http.StatusText(reply.StatusCode))
	}
	quiet := *reply
	quiet.Body, quiet.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return &quiet, nil
}

// WrappedRoundTripper lets client-go reach the transport, to cancel requests.
func (t statusesOnly) WrappedRoundTripper() http.RoundTripper { return t.next }

package backend

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const (
	stsTimeout     = 30 * time.Second
	stsAnswerLimit = 1 << 20
)

// STSClient returns a client for asking STS for credentials. With it, every
// failure that may pass is a [*net/url.Error]. minio's providers drop the
// status of an answer, so an outage would otherwise look like a refusal.
func STSClient(transport http.RoundTripper) *http.Client {
	return &http.Client{Transport: stsTransport{transport}, Timeout: stsTimeout}
}

type stsTransport struct{ next http.RoundTripper }

func (t stsTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	answer, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, stsAnswerLimit))
	if err != nil {
		return nil, err
	}
	var failure struct {
		Code string `xml:"Error>Code"`
	}
	_ = xml.Unmarshal(body, &failure) // A load balancer's answer has a status alone.
	// AWS throttles with status 400.
	if isTransient(answer.StatusCode, failure.Code) || failure.Code == "Throttling" {
		return nil, fmt.Errorf("the credential service answered %s", strings.TrimSpace(answer.Status+" "+failure.Code))
	}
	answer.Body = io.NopCloser(bytes.NewReader(body))
	return answer, nil
}

package pipecd

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"davit.dev/davit/internal/input/appspec"
)

// file is an app.pipecd.yaml. It lists every field that PipeCD knows, so that
// any other is a misspelling.
type file struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Name      string `json:"name"`
		Input     input  `json:"input"`
		QuickSync struct {
			Prune                     bool `json:"prune"`
			AddVariantLabelToSelector bool `json:"addVariantLabelToSelector"`
		} `json:"quickSync"`
		Service      reference   `json:"service"`
		Workloads    []reference `json:"workloads"`
		VariantLabel struct {
			Key           string `json:"key"`
			PrimaryValue  string `json:"primaryValue"`
			CanaryValue   string `json:"canaryValue"`
			BaselineValue string `json:"baselineValue"`
		} `json:"variantLabel"`
		Planner struct {
			AlwaysUsePipeline bool  `json:"alwaysUsePipeline"`
			AutoRollback      *bool `json:"autoRollback"`
		} `json:"planner"`
		Pipeline struct {
			Stages []stage `json:"stages"`
		} `json:"pipeline"`
		DriftDetection struct {
			IgnoreFields []string `json:"ignoreFields"`
		} `json:"driftDetection"`
		Timeout duration `json:"timeout"`
		agentFields
	} `json:"spec"`
}

// agentFields mean something only to PipeCD's agent and console. Those in
// unsupportedFields would change what is applied.
type agentFields struct {
	Labels         json.RawMessage `json:"labels"`
	Description    json.RawMessage `json:"description"`
	Trigger        json.RawMessage `json:"trigger"`
	CommitMatcher  json.RawMessage `json:"commitMatcher"`
	PostSync       json.RawMessage `json:"postSync"`
	Notification   json.RawMessage `json:"notification"`
	EventWatcher   json.RawMessage `json:"eventWatcher"`
	TrafficRouting json.RawMessage `json:"trafficRouting"`
	Encryption     json.RawMessage `json:"encryption"`
	Attachment     json.RawMessage `json:"attachment"`
	ResourceRoutes json.RawMessage `json:"resourceRoutes"`
	Plugins        json.RawMessage `json:"plugins"`
}

type input struct {
	Manifests           []string          `json:"manifests"`
	Namespace           string            `json:"namespace"`
	AutoCreateNamespace bool              `json:"autoCreateNamespace"`
	AutoRollback        *bool             `json:"autoRollback"`
	KustomizeOptions    map[string]string `json:"kustomizeOptions"`
	HelmChart           struct {
		Path       string `json:"path"`
		GitRemote  string `json:"gitRemote"`
		Ref        string `json:"ref"`
		Repository string `json:"repository"`
		Name       string `json:"name"`
		Version    string `json:"version"`
	} `json:"helmChart"`
	HelmOptions struct {
		ReleaseName string            `json:"releaseName"`
		ValueFiles  []string          `json:"valueFiles"`
		SetValues   map[string]string `json:"setValues"`
		SetFiles    map[string]string `json:"setFiles"`
		APIVersions []string          `json:"apiVersions"`
		KubeVersion string            `json:"kubeVersion"`
	} `json:"helmOptions"`

	// davit has these tools built in, at one version each.
	KubectlVersion   json.RawMessage `json:"kubectlVersion"`
	KustomizeVersion json.RawMessage `json:"kustomizeVersion"`
	HelmVersion      json.RawMessage `json:"helmVersion"`
}

type reference struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

type stage struct {
	Name    string          `json:"name"`
	ID      string          `json:"id"`
	Desc    string          `json:"desc"`
	Timeout duration        `json:"timeout"`
	With    json.RawMessage `json:"with"`
}

type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	parsed, err := time.ParseDuration(strings.Trim(string(data), `"`))
	if err != nil || parsed < 0 {
		return errors.New("write a duration with its unit, such as 30s or 10m")
	}
	*d = duration(parsed)
	return nil
}

type replicas appspec.Replicas

func (r *replicas) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	digits, percent := strings.CutSuffix(strings.Trim(string(data), `"`), "%")
	number, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
	if err != nil || number < 0 {
		return errors.New("write a whole number or a percentage, such as 2 or 10%")
	}
	*r = replicas{Number: number, Percent: percent}
	return nil
}

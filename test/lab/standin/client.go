package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"
)

// Client makes plain requests to an API server. The generated clients would
// double the time to link every test that uses the lab.
type Client struct {
	http *http.Client
	host string
}

// NewClient connects to the current context.
func NewClient(kubeconfig *clientcmdapi.Config) (*Client, error) {
	config, err := clientcmd.NewDefaultClientConfig(*kubeconfig, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	return &Client{http: client, host: config.Host}, err
}

// Get decodes the object at a path into out, unless that is nil.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	body, err := c.open(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	if out == nil {
		return nil
	}
	return json.NewDecoder(body).Decode(out)
}

// Create posts an object to a collection. It may exist already.
func (c *Client) Create(ctx context.Context, path string, object any) error {
	return c.send(ctx, http.MethodPost, path, object)
}

// Delete deletes the object at a path.
func (c *Client) Delete(ctx context.Context, path string) error {
	return c.send(ctx, http.MethodDelete, path, struct{}{})
}

// CreateAll creates the object in each YAML file that matches a pattern.
func (c *Client) CreateAll(ctx context.Context, path, pattern string) error {
	files, err := filepath.Glob(pattern)
	if err != nil {
		return err
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err == nil {
			data, err = yaml.YAMLToJSON(data)
		}
		if err == nil {
			err = c.Create(ctx, path, json.RawMessage(data))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func (c *Client) setStatus(ctx context.Context, path string, status any) error {
	return c.send(ctx, http.MethodPatch, path+"/status", map[string]any{"status": status})
}

func (c *Client) send(ctx context.Context, method, path string, object any) error {
	data, err := json.Marshal(object)
	if err != nil {
		return err
	}
	body, err := c.open(ctx, method, path, data)
	if err != nil {
		return err
	}
	return body.Close()
}

func (c *Client) open(ctx context.Context, method, path string, data []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.host+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode < 300 || method == http.MethodPost && resp.StatusCode == http.StatusConflict {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	message, _ := io.ReadAll(resp.Body)
	return nil, fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, message)
}

func list[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	var page struct{ Items []T }
	err := c.Get(ctx, path, &page)
	return page.Items, err
}

// watch calls changed whenever a collection may have changed, until ctx ends.
func (c *Client) watch(ctx context.Context, path string, changed func()) {
	for ; ctx.Err() == nil; time.Sleep(time.Second) {
		body, err := c.open(ctx, http.MethodGet, path+"?watch=true&resourceVersion=0", nil)
		for buf := make([]byte, 1<<16); err == nil; _, err = body.Read(buf) {
			changed()
		}
		if body != nil {
			_ = body.Close()
		}
	}
}

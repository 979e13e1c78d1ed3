//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"slices"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/test/lab"
)

// An apiServer is a control plane and a bare HTTP client for it, which measures
// the floors and checks results with none of davit's code.
type apiServer struct {
	*lab.Lab
	config *rest.Config
	http   *http.Client
	// namespaces counts those of the workload that fill has made.
	namespaces int
}

func startAPIServer() (*apiServer, error) {
	l, err := lab.Start(lab.Options{Clusters: []lab.Cluster{{Name: "api"}}})
	if err != nil {
		return nil, err
	}
	s := &apiServer{Lab: l}
	if s.config, err = clientcmd.BuildConfigFromFlags("", l.Kubeconfig()); err == nil {
		// Over loopback, gzip would only raise the floor.
		s.config.DisableCompression = true
		s.http, err = rest.HTTPClientFor(s.config)
	}
	if err != nil {
		return nil, errors.Join(err, l.Stop())
	}
	return s, nil
}

// onEmptyCluster runs a job on a control plane of its own, and checks that it leaves the objects there.
func onEmptyCluster(ctx context.Context, want []manifest, run func(*apiServer) error) error {
	s, err := startAPIServer()
	if err != nil {
		return err
	}
	if err = s.settle(ctx); err == nil {
		err = run(s)
	}
	if err == nil {
		err = s.check(ctx, want)
	}
	return errors.Join(err, s.Stop())
}

// send leaves the answer in buf.
func (s *apiServer) send(ctx context.Context, method, path string, body []byte, buf *bytes.Buffer) error {
	request, err := http.NewRequestWithContext(ctx, method, s.config.Host+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	buf.Reset()
	if _, err = buf.ReadFrom(response.Body); err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.300s", method, path, response.Status, buf)
	}
	return err
}

// list passes on each page of 500, which is valid only during the call.
func (s *apiServer) list(ctx context.Context, path string, visit func(page []byte)) error {
	var page bytes.Buffer
	for token := ""; ; {
		if err := s.send(ctx, http.MethodGet, path+"?limit=500&continue="+url.QueryEscape(token), nil, &page); err != nil {
			return err
		}
		visit(page.Bytes())
		if token = gjson.GetBytes(page.Bytes(), "metadata").Get("continue").Str; token == "" {
			return nil
		}
	}
}

// listFloor lists every kind that can be created but events, 8 at once.
func (s *apiServer) listFloor(ctx context.Context) (seconds float64, err error) {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(s.config, s.http)
	if err != nil {
		return 0, err
	}
	groups, err := client.ServerPreferredResources()
	if err != nil {
		return 0, err
	}
	var paths []string
	for _, group := range groups {
		root := "/apis/"
		if version, _ := schema.ParseGroupVersion(group.GroupVersion); version.Group == "" {
			root = "/api/"
		}
		for _, r := range group.APIResources {
			if slices.Contains(r.Verbs, "create") && slices.Contains(r.Verbs, "list") && r.Name != "events" {
				paths = append(paths, root+group.GroupVersion+"/"+r.Name)
			}
		}
	}
	slices.Sort(paths)
	return stopwatch("list floor", func() error {
		return each(ctx, 8, len(paths), func(i int) error { return s.list(ctx, paths[i], func([]byte) {}) })
	})
}

// createFloor posts the namespaces and then the rest, 32 at once.
func (s *apiServer) createFloor(ctx context.Context, all []manifest) (seconds float64, err error) {
	var namespaces, contents []manifest
	for _, m := range all {
		if m.kind == &namespaceKind {
			namespaces = append(namespaces, m)
		} else {
			contents = append(contents, m)
		}
	}
	post := func(batch []manifest) error {
		return each(ctx, 32, len(batch), func(i int) error {
			return s.send(ctx, http.MethodPost, batch[i].kind.path(batch[i].namespace), batch[i].json, new(bytes.Buffer))
		})
	}
	return stopwatch(fmt.Sprintf("create %d objects", len(all)), func() error {
		if err := post(namespaces); err != nil {
			return err
		}
		return post(contents)
	})
}

func stopwatch(what string, run func() error) (seconds float64, err error) {
	syscall.Sync()
	began := time.Now()
	err = run()
	seconds = time.Since(began).Seconds()
	log.Printf("%-34s %7.2f s", what, seconds)
	return seconds, err
}

// fill creates the workload with so many namespaces.
func (s *apiServer) fill(ctx context.Context, w workload, namespaces int) error {
	if _, err := s.createFloor(ctx, w.objects(0, namespaces)); err != nil {
		return err
	}
	s.namespaces = namespaces
	return s.settle(ctx)
}

// settle waits until the controllers have stopped writing. All kinds share
// etcd's revision, which an idle cluster moves only to renew a lease.
func (s *apiServer) settle(ctx context.Context) error {
	for before := int64(-1); ; {
		var page bytes.Buffer
		if err := s.send(ctx, http.MethodGet, "/api/v1/namespaces?limit=1", nil, &page); err != nil {
			return err
		}
		revision := gjson.GetBytes(page.Bytes(), "metadata.resourceVersion").Int()
		if revision-before <= 1 {
			return nil
		}
		before = revision
		if err := cluster.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

// check fails unless the cluster has each object, with all that its manifest says.
func (s *apiServer) check(ctx context.Context, want []manifest) error {
	live := map[*kind]map[[2]string]string{}
	for _, m := range want {
		if live[m.kind] == nil {
			items := map[[2]string]string{}
			live[m.kind] = items
			err := s.list(ctx, m.kind.path(""), func(page []byte) {
				for _, item := range gjson.GetBytes(page, "items").Array() {
					items[[2]string{item.Get("metadata.namespace").Str, item.Get("metadata.name").Str}] = item.Raw
				}
			})
			if err != nil {
				return err
			}
		}
		if have := live[m.kind][[2]string{m.namespace, m.name}]; !fulfils(have, m.json) {
			return fmt.Errorf("%s is missing or differs: the cluster has %.500q", m.key().Short(), have)
		}
	}
	return nil
}

// fulfils reports whether an item of a list, which has no type of its own, has all of a manifest's fields.
func fulfils(item string, manifest json.RawMessage) bool {
	all := true
	gjson.ParseBytes(manifest).ForEach(func(name, want gjson.Result) bool {
		all = name.Str == "apiVersion" || name.Str == "kind" || contains(gjson.Get(item, name.Str), want)
		return all
	})
	return all
}

func contains(have, want gjson.Result) bool {
	if want.Type != gjson.JSON {
		return have.Type == want.Type && have.String() == want.String()
	}
	all := !want.IsArray() || len(have.Array()) == len(want.Array())
	want.ForEach(func(key, value gjson.Result) bool {
		all = all && contains(have.Get(gjson.Escape(key.String())), value)
		return all
	})
	return all
}

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"davit.dev/davit/test/lab/labtest"
)

// A trip takes one namespace from one cluster to another, or to the same.
type trip struct {
	*davit
	from, to *labtest.Cluster
	ns       string
}

func newTrip(t *testing.T, from, to *labtest.Cluster) *trip {
	t.Helper()
	t.Parallel()
	p := &trip{davit: newDavit(t).withQuickKey(), from: from, to: to, ns: from.Namespace(t)}
	to.DeleteLater(t, "namespace/"+p.ns)
	return p
}

// objectTrip is between two control planes, where no pod runs.
func objectTrip(t *testing.T) *trip {
	t.Helper()
	from, to := labtest.APIServers(t)
	return newTrip(t, from, to)
}

// expand puts the namespace, which is unique, in the place of NS.
func (p *trip) expand(text string) string { return strings.ReplaceAll(text, "NS", p.ns) }

func (p *trip) source(manifests ...string) {
	p.t.Helper()
	p.from.Apply(p.t, p.ns, p.expand(strings.Join(manifests, "\n---\n")))
}

func (p *trip) target(manifests ...string) {
	p.t.Helper()
	manifests = append([]string{"{apiVersion: v1, kind: Namespace, metadata: {name: NS}}"}, manifests...)
	p.to.Apply(p.t, p.ns, p.expand(strings.Join(manifests, "\n---\n")))
}

// shared names cluster-scoped objects to delete from both clusters afterwards.
func (p *trip) shared(objects string) {
	p.from.DeleteLater(p.t, strings.Fields(p.expand(objects))...)
	p.to.DeleteLater(p.t, strings.Fields(p.expand(objects))...)
}

func (p *trip) kubectl(c *labtest.Cluster, command string, more ...string) string {
	p.t.Helper()
	args := append(strings.Fields("-n NS "+command), more...)
	for i, arg := range args {
		args[i] = p.expand(arg)
	}
	return c.Kubectl(p.t, args...)
}

// get reads an object of the target.
func (p *trip) get(object string) gjson.Result {
	p.t.Helper()
	return gjson.Parse(p.kubectl(p.to, "get -o=json --ignore-not-found --show-managed-fields "+object))
}

// want checks fields of an object in the target, given as path and value in turn.
func (p *trip) want(object string, fields ...string) {
	p.t.Helper()
	live := p.get(object)
	for field := range slices.Chunk(fields, 2) {
		if got := live.Get(field[0] + "|@ugly").String(); got != p.expand(field[1]) {
			p.t.Errorf("%s has %s = %q, want %q", object, field[0], got, p.expand(field[1]))
		}
	}
}

func (p *trip) backUp(flags ...string) {
	p.t.Helper()
	p.ok(append([]string{"backup", "create", "b", "-n", p.ns, "--context", p.from.Context}, flags...)...)
}

func (p *trip) restoreArgs(flags ...string) []string {
	args := []string{"restore", "create", "--from-backup", "b", "--context", p.to.Context, "-o", "json"}
	for _, flag := range flags {
		args = append(args, p.expand(flag))
	}
	return args
}

func (p *trip) restore(flags ...string) *result {
	p.t.Helper()
	return p.run(p.restoreArgs(flags...)...)
}

func (p *trip) file(text string) string {
	p.t.Helper()
	name := fmt.Sprintf("%d.yaml", len(text))
	return filepath.Join(p.withFile(name, p.expand(text)).Home, name)
}

// writeLog records, in order, the writes that reach the target, such as "POST deployments".
type writeLog struct {
	mu     sync.Mutex
	writes []string
	flags  []string
}

// watchWrites leads davit through a proxy. If intercept answers a write itself, it returns true.
func (p *trip) watchWrites(intercept func(write string, w http.ResponseWriter, r *http.Request) bool) *writeLog {
	log := &writeLog{}
	log.flags = apiProxy(p.t, p.to, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") || strings.HasSuffix(r.URL.Path, "accessreviews") || isClaimLease(r) {
			next.ServeHTTP(w, r)
			return
		}
		_, path, namespaced := strings.Cut(r.URL.Path, "/namespaces/"+p.ns+"/")
		if !namespaced {
			_, path, _ = strings.Cut(r.URL.Path, "/v1/")
		}
		write := r.Method + " " + path
		if intercept != nil && intercept(write, w, r) {
			return
		}
		log.mu.Lock()
		log.writes = append(log.writes, write)
		log.mu.Unlock()
		next.ServeHTTP(w, r)
	})
	return log
}

// isClaimLease reports whether a request is for the lease on a claim or a controller, which changes nothing of the app.
func isClaimLease(r *http.Request) bool {
	if r.Method != http.MethodPost || !strings.HasSuffix(r.URL.Path, "/leases") {
		return strings.Contains(r.URL.Path, "/leases/davit-claim-") || strings.Contains(r.URL.Path, "/leases/davit-controller-")
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("davit-claim-")) || bytes.Contains(body, []byte("davit-controller-"))
}

func (l *writeLog) all() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.writes)
}

// wantOrder checks that each write happened, and first did so in this order.
func (l *writeLog) wantOrder(t *testing.T, writes ...string) {
	t.Helper()
	last := -1
	for _, write := range writes {
		at := slices.Index(l.all(), write)
		if at <= last {
			t.Errorf("want %q in this order among %q", writes, l.all())
			return
		}
		last = at
	}
}

// wantNoWrites checks that a restore succeeds and changes nothing.
func (p *trip) wantNoWrites(flags ...string) *result {
	p.t.Helper()
	log := p.watchWrites(nil)
	r := p.restore(append(log.flags, flags...)...).wantCode(0)
	if writes := log.all(); len(writes) > 0 || r.Report.UndoBackup != "" {
		p.t.Errorf("want no change, got %q from %v", writes, r)
	}
	return r
}

// stallAt returns an interceptor that never answers one kind of write, and a check for its arrival.
func stallAt(stalled string) (func(string, http.ResponseWriter, *http.Request) bool, func() error) {
	reached := make(chan struct{}, 100)
	intercept := func(write string, _ http.ResponseWriter, r *http.Request) bool {
		if write != stalled {
			return false
		}
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
		reached <- struct{}{}
		<-r.Context().Done()
		return true
	}
	return intercept, func() error {
		if len(reached) == 0 {
			return fmt.Errorf("no %s yet", stalled)
		}
		return nil
	}
}

const (
	webDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "old.example/shop/web:1"}]}}}}`
	webService = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 443}]}}`

	databaseKind = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.NS.example.com},
  spec: {group: NS.example.com, scope: Namespaced, names: {kind: Database, plural: databases}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
)

// addDatabase makes a custom resource with a status, and its definition.
func (p *trip) addDatabase() {
	p.t.Helper()
	p.shared("crd/databases.NS.example.com")
	p.source(databaseKind)
	p.from.WaitServed(p.t, p.expand("crd/databases.NS.example.com"))
	p.source(`{apiVersion: NS.example.com/v1, kind: Database, metadata: {name: main}, spec: {serial: 9007199254740993}}`)
	p.kubectl(p.from, "patch databases.NS.example.com main --subresource=status --type=merge --field-manager=operator", `-p={"status":{"initialised":true}}`)
}

// own makes owner, such as "statefulset/db", an owner of dependent in the source.
func (p *trip) own(owner, dependent string) {
	p.t.Helper()
	o := gjson.Parse(p.kubectl(p.from, "get -o=json "+owner))
	p.kubectl(p.from, "patch --type=merge "+dependent,
		`-p={"metadata":{"ownerReferences":[`+o.Get(`{apiVersion,kind,metadata.name,metadata.uid}`).Raw+`]}}`)
}

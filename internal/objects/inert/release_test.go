package inert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"sigs.k8s.io/yaml"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/release"
	"davit.dev/davit/internal/model/report"
)

const (
	frontDocument = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {rules: [{host: a.io}, {host: api.b.io}]}}`
	edgeDocument  = `{apiVersion: v1, kind: Service, metadata: {name: edge}, spec: {externalIPs: [192.0.2.1], ports: [{port: 30080, nodePort: 30080}]}}`
	jobDocument   = `{apiVersion: batch/v1, kind: Job, metadata: {name: refund}, spec: {}}`
)

func cronDocument(name, spec string) string {
	return `{apiVersion: batch/v1, kind: CronJob, metadata: {name: ` + name + `}, spec: {` + spec + `}}`
}

// revision makes a record in the namespace shop, of some of its fields and the documents of its manifest.
func revision(version int, fields string, documents ...string) *object.Object {
	var record release.Record
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &record); err != nil {
		panic(err)
	}
	record["manifest"] = strings.Join(documents, "\n---\n")
	return must(record.Into(must(object.Parse(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Secret",
		"metadata": {"name": "sh.helm.release.v1.app.v%d", "namespace": "shop", "labels": {"name": "app", "version": "%[1]d"}}}`, version)))))
}

func cloneRelease(namespace string, records ...*object.Object) (revisions []*object.Object) {
	var copies []Copy
	for _, o := range records {
		copies = append(copies, Copy{Original: o, Desired: in(namespace, o)})
	}
	for _, r := range must(HoldRelease(copies, Classes(), func(object.Key) bool { return true })) {
		revisions = append(revisions, r.Object)
	}
	return revisions
}

// stored returns what Helm would act on: each object's spec, each hook's events, and each value.
func stored(o *object.Object) map[string]string {
	record, found := must(release.Read(o)), map[string]string{}
	_ = record.EditObjects(func(raw []byte, hook map[string]any) ([]byte, error) {
		name := gjson.GetBytes(raw, "metadata.name").Str
		if found[name] = gjson.GetBytes(raw, "spec").Raw; hook != nil {
			found[name] += fmt.Sprint(hook["events"])
		}
		return raw, nil
	})
	for _, path := range record.Paths() {
		found["."+strings.Join(path, ".")] = fmt.Sprint(record.Value(path))
	}
	return found
}

func wantStored(t *testing.T, what string, o *object.Object, want map[string]string) {
	t.Helper()
	if diff := cmp.Diff(want, stored(o)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func activeRevision() *object.Object {
	return revision(1, `hooks: [{events: [pre-delete], manifest: '`+jobDocument+`'}],
		chart: {values: {hosts: [{name: a.io}], baseDomain: b.io, smtp: b.io, port: 30080, bill: {suspend: false}, debug: false}},
		config: {ips: [192.0.2.1], nodePorts: {http: 30080}}`, frontDocument, edgeDocument, cronDocument("bill", "suspend: false"))
}

func TestAReleaseIsStoredInert(t *testing.T) {
	original := activeRevision()
	clone := cloneRelease("copy", original)[0]
	wantStored(t, "cloned", clone, map[string]string{
		"front": `{"rules":[{"host":"a.io.copy.invalid"},{"host":"api.b.io.copy.invalid"}]}`,
		"edge":  `{"ports":[{"port":30080}]}`, "bill": `{"suspend":true}`, "refund": `{}<nil>`,

		".hosts": "[map[name:a.io.copy.invalid]]", ".baseDomain": "b.io.copy.invalid", ".ips": "[]", ".bill.suspend": "true",
		".smtp": "b.io", ".port": "30080", ".debug": "false",
	})
	second := cloneRelease("second", clone)[0]
	wantStored(t, "cloned again", second, stored(cloneRelease("second", original)[0]))
	wantStored(t, "mapped back", cloneRelease("shop", second)[0], stored(original))

	// An upgrade renders the held values, and no mark.
	record := must(release.Read(clone))
	record["manifest"] = markLine.ReplaceAllString(object.Text(record, "manifest"), "")
	upgraded := must(record.Into(in("copy", revision(2, ""))))
	wantStored(t, "upgraded and mapped back", cloneRelease("shop", upgraded, clone)[0], stored(original))
}

// Helm deletes a live field that its stored manifest has and a new one lacks.
func TestAFieldThatTheChartLeavesOutIsStoredOnlyWhereARollbackNeedsIt(t *testing.T) {
	revisions := cloneRelease("copy",
		revision(9, "", cronDocument("always", ""), cronDocument("dropped", ""), cronDocument("spelt", "")),
		revision(10, "", cronDocument("always", ""), cronDocument("spelt", "suspend: false")))
	wantStored(t, "the old revision", revisions[0], map[string]string{"always": "{}", "dropped": `{"suspend":true}`, "spelt": `{"suspend":true}`})
	wantStored(t, "the latest", revisions[1], map[string]string{"always": "{}", "spelt": `{"suspend":true}`})
}

func TestAnActivatedReleaseStaysSo(t *testing.T) {
	original := activeRevision()
	restore := func(live *object.Object, activated ...Class) Revision {
		c := Copy{Original: original, Desired: in("copy", original), Live: live, Activated: activated}
		return must(HoldRelease([]Copy{c}, Classes(), func(object.Key) bool { return true }))[0]
	}
	activated := restore(restore(nil).Object, Jobs)
	if got := stored(activated.Object); !activated.Activates || got["refund"] != "{}[pre-delete]" || got[".baseDomain"] != "b.io.copy.invalid" {
		t.Errorf("activates: %v, with %v", activated.Activates, got)
	}
	again := restore(activated.Object)
	if wantSame(t, "restored again", again.Object, activated.Object); len(again.Findings.With(report.ReleaseHeld)) != 1 {
		t.Errorf("the findings are %v", again.Findings)
	}
	if restore(in("copy", revision(1, "", frontDocument)), Jobs).Activates {
		t.Error("an activation would overwrite another release")
	}
}

package inert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/release"
	"davit.dev/davit/internal/model/report"
)

// A Revision is one record of a Helm release, as a copy gets it.
type Revision struct {
	Object *object.Object
	// Activates says that the live record differs only in what is activated, so that any policy may update it.
	Activates bool
	Findings  report.Findings
}

// HoldRelease makes the manifests, hooks and values of all revisions of one Helm release inert in
// some classes, as Hold does an object. restored tells which objects the copy gets.
func HoldRelease(records []Copy, classes []Class, restored func(object.Key) bool) ([]Revision, error) {
	revisions, idle := make([]Revision, len(records)), len(classes) == 0
	var order []int
	for i, c := range records {
		if revisions[i].Object = c.Desired; c.holder(nil, nil).moves() && c.Desired.Get("data.release").Str != "" {
			_, marked := readReleaseMark(c.Original)
			order, idle = append(order, i), idle && !marked
		}
	}
	if idle || len(order) == 0 {
		return revisions, nil
	}
	version := func(i int) int { n, _ := strconv.Atoi(records[i].Desired.Labels["version"]); return n }
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(version(a), version(b)) })
	latest := order[len(order)-1]
	current, err := currentObjects(records[latest].Desired, restored)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", records[latest].Desired.Key.Short(), err)
	}
	var earlier releaseMark
	for _, i := range order {
		c := records[i]
		// A revision that was rendered in a copy has no mark, and the held values of the one before it.
		if mark, marked := readReleaseMark(c.Original); marked {
			earlier = mark
		}
		hold := func(activated []Class) (*object.Object, error) {
			return revisionHolder{c.holder(classes, activated), earlier, current}.hold(c.Desired)
		}
		// Once released, a class stays so.
		live, _ := readReleaseMark(c.Live)
		if revisions[i].Object, err = hold(slices.Concat(live.Activated, c.Activated)); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Desired.Key.Short(), err)
		}
		if c.Live != nil && len(c.Activated) > 0 {
			before, err := hold(live.Activated)
			revisions[i].Activates = err == nil && before.Get("data.release").Str == c.Live.Get("data.release").Str
		}
	}
	if o := records[latest].Desired; len(classes) > 0 {
		revisions[latest].Findings = report.Findings{report.ReleaseHeld.On(o.Key,
			"the stored revisions and values of Helm release %s/%s are as inert as its objects, but 'helm upgrade' renders the chart anew: "+
				"it applies any host, address or running job that a template or a new value spells out, "+
				"and runs the chart's hooks, also outside this clone",
			o.Key.Namespace, o.Labels["name"]).Remedyf("look at 'helm upgrade --reuse-values --dry-run' first, and add --no-hooks if need be")}
	}
	return revisions, nil
}

// releaseMark is kept in a comment of the manifest, since Helm drops all else that it does not know when it writes a record.
type releaseMark struct {
	Activated []Class `json:"activated,omitempty"`
	// Objects and Hooks have entries by kind and name. Those of a hook are for Helm's own fields.
	Objects map[string][]entry `json:"objects,omitempty"`
	Hooks   map[string][]entry `json:"hooks,omitempty"`
	Values  []entry            `json:"values,omitempty"`
}

const markComment = "# " + Annotation + ": "

var markLine = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(markComment) + `(.*)\n`)

func readReleaseMark(o *object.Object) (mark releaseMark, marked bool) {
	if o == nil {
		return mark, false
	}
	record, _ := release.Read(o) // What cannot be read has no mark.
	line := markLine.FindStringSubmatch(object.Text(record, "manifest"))
	if line == nil || kjson.UnmarshalCaseSensitivePreserveInts([]byte(line[1]), &mark) != nil {
		return releaseMark{}, false
	}
	return mark, true
}

func decodeDocument(raw []byte, namespace string) (fields map[string]any, key object.Key, err error) {
	err = kjson.UnmarshalCaseSensitivePreserveInts(raw, &fields)
	u := unstructured.Unstructured{Object: fields}
	return fields, object.NewKey(u.GroupVersionKind().GroupKind(), true, cmp.Or(u.GetName(), u.GetGenerateName()), u.GetNamespace(), namespace), err
}

// currentObjects returns those objects of the latest revision's manifest that the copy gets.
func currentObjects(latest *object.Object, restored func(object.Key) bool) (map[object.Key]map[string]any, error) {
	record, err := release.Read(latest)
	if err != nil {
		return nil, err
	}
	current := map[object.Key]map[string]any{}
	return current, record.EditObjects(func(raw []byte, hook map[string]any) ([]byte, error) {
		fields, key, err := decodeDocument(raw, latest.Key.Namespace)
		if hook == nil && restored(key) {
			current[key] = fields
		}
		return raw, err
	})
}

type revisionHolder struct {
	holder
	earlier releaseMark
	current map[object.Key]map[string]any
}

func (h revisionHolder) hold(o *object.Object) (*object.Object, error) {
	record, err := release.Read(o)
	if err != nil {
		return nil, err
	}
	mark := releaseMark{Objects: map[string][]entry{}, Hooks: map[string][]entry{}}
	var all []entry
	concerned := markLine.MatchString(object.Text(record, "manifest")) || len(h.earlier.Values) > 0
	err = record.EditObjects(func(raw []byte, hook map[string]any) ([]byte, error) {
		fields, key, err := decodeDocument(raw, h.to)
		name := key.GroupKind().String() + "/" + key.Name
		if err != nil || len(h.earlier.Objects[name])+len(h.earlier.Hooks[name]) == 0 && !concerns(key.GroupKind(), raw, h.classes) {
			return raw, err
		}
		concerned = true
		if hook != nil && key.Is(object.Job) {
			putEntries(mark.Hooks, name, h.holdHookJob(hook, h.earlier.Hooks[name]))
			return raw, nil
		}
		before := runtime.DeepCopyJSON(fields)
		entries := h.holdDocument(key, fields, h.earlier.Objects[name], hook == nil)
		putEntries(mark.Objects, name, entries)
		if all = append(all, entries...); reflect.DeepEqual(before, fields) {
			return raw, nil
		}
		return json.Marshal(fields)
	})
	if err != nil || !concerned {
		return o, err
	}
	mark.Values = h.holdValues(record, all)
	mark.Activated = slices.DeleteFunc(slices.Clone(h.classes), h.holds)
	text, err := json.Marshal(mark)
	if err != nil {
		return nil, err
	}
	manifest := markLine.ReplaceAllString(object.Text(record, "manifest"), "")
	if string(text) != "{}" {
		manifest = "---\n" + markComment + string(text) + "\n" + strings.TrimPrefix(manifest, "---\n")
	}
	record["manifest"] = manifest
	return record.Into(o)
}

func putEntries(byName map[string][]entry, name string, entries []entry) {
	if len(entries) > 0 {
		byName[name] = append(byName[name], entries...)
	}
}

// holdDocument leaves out a field that the chart leaves out, if the copy has the object. Helm
// keeps a live field that no manifest names, but deletes one that only the stored manifest has.
func (h revisionHolder) holdDocument(key object.Key, fields map[string]any, earlier []entry, inManifest bool) []entry {
	entries, _ := h.holdFields(key, runtime.DeepCopyJSON(fields), fields, nil, earlier)
	current := h.current[key]
	return slices.DeleteFunc(entries, func(e entry) bool {
		inList := slices.ContainsFunc(e.Field, func(step string) bool { return strings.HasSuffix(step, "[]") })
		// An Ingress that has lost its default backend is not valid without a rule.
		if !inManifest || current == nil || e.Was != nil || inList || key.Kind == "Ingress" {
			return false
		}
		_, named, _ := unstructured.NestedFieldNoCopy(current, e.Field...)
		return !named && e.release(fields, false)
	})
}

// holdHookJob takes away a hook's events, since Helm would wait in vain for a suspended Job.
func (h revisionHolder) holdHookJob(hook map[string]any, earlier []entry) []entry {
	kept, released := h.sortOut(earlier)
	for _, e := range released {
		e.release(hook, false)
	}
	e := entry{Class: Jobs, Field: []string{"events"}, Was: hook["events"]}
	if e.From = h.ownerOf(e, released); !h.holds(Jobs) || e.Was == nil || e.From == h.to {
		return kept
	}
	delete(hook, "events")
	return append(kept, e)
}

package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"davit.dev/davit/internal/model/object"
)

func annotated(t *testing.T, name, allow string) *object.Object {
	t.Helper()
	o, err := object.Parse(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q, "namespace": "n", "annotations": {%q: %q}}}`,
		name, AllowAnnotation, allow))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestAGapCountsUnlessItIsAllowed(t *testing.T) {
	mine, other := annotated(t, "mine", " not-ready,\nobject-differs "), annotated(t, "other", "object-differs")
	for name, c := range map[string]struct {
		allow func(*Report)
		want  Status
	}{
		"nothing":             {func(*Report) {}, Incomplete},
		"the code":            {func(r *Report) { r.Allow(ObjectDiffers) }, Complete},
		"another code":        {func(r *Report) { r.Allow(NotReady) }, Incomplete},
		"the object":          {func(r *Report) { r.AllowAnnotated(mine) }, Complete},
		"only another object": {func(r *Report) { r.AllowAnnotated(other) }, Incomplete},
	} {
		gap := ObjectDiffers.On(mine.Key, "it differs").Remedyf("update it")
		before, after := New("", ""), New("", "")
		c.allow(before)
		before.Record(gap, gap)
		after.Record(gap)
		c.allow(after)
		after.Record(gap)
		for _, r := range []*Report{before, after} {
			r.Finish(nil)
			if r.Status != c.want || len(r.Findings) != 1 || slices.Contains(r.Errors, "it differs; update it") != (c.want == Incomplete) {
				t.Errorf("allowing %s: %s with %v and errors %q", name, r.Status, r.Findings, r.Errors)
			}
		}
	}
}

func TestWhatStopsARunCannotBeAllowed(t *testing.T) {
	if codes, err := ParseCodes("failed,refused", "not-redy"); len(codes) > 0 || err == nil {
		t.Errorf("got %v, %v", codes, err)
	}
	r := New("", "")
	r.AllowAnnotated(annotated(t, "a", "failed"))
	r.Finish(errors.New("the disk is full"))
	r.Finish(errors.New("the disk is full"))
	if r.Status != Failed || len(r.Findings.With(RunFailed).Of(Gap)) != 1 || len(r.Findings.With(UnknownAllow)) != 1 {
		t.Errorf("%s with %v", r.Status, r.Findings)
	}
}

func TestFindingsSurviveJSONWithOrWithoutAKey(t *testing.T) {
	want := Findings{NotReady.On(object.ClaimKey("n", "data"), "late").Remedyf("wait"), RunFailed.Newf("broken")}
	text, err := json.Marshal(want)
	var got Findings
	if err := errors.Join(err, json.Unmarshal(text, &got)); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s came back as %v (%v)", text, got, err)
	}
}

func TestCodesAreWordsJoinedByHyphens(t *testing.T) {
	words := regexp.MustCompile(`^[a-z]+(-[a-z]+)*$`)
	for _, m := range Meanings() {
		if !words.MatchString(string(m.Code)) || m.Text == "" {
			t.Errorf("%q means %q", m.Code, m.Text)
		}
	}
}

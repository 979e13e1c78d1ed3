package manifest

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"davit.dev/davit/test/lab/need"
)

func repeated(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestLongListsReadAsTheyWouldWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const n = 4000
	const yamlItem = "- metadata: {name: c%d}\n# a comment\n  data:\n    text: |\n      - no item\n\n    list:\n    - x\n"
	const jsonItem = "{\"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"c%d\"},\n \"data\": {\"a\": \"],\"}}"
	jsonItems := strings.TrimSuffix(repeated(n, jsonItem+",\n"), ",\n")
	for name, text := range map[string]string{
		"kubectl's List":      "apiVersion: v1\nitems:\n" + repeated(n, yamlItem) + "kind: ConfigMapList\nmetadata: {}\n",
		"indented items":      "kind: List\nitems: # all\n" + repeated(n, "  - {kind: ConfigMap, metadata: {name: c%d}}\n"),
		"top-level list":      "# first\n" + repeated(n, yamlItem),
		"a far alias":         "- &first {kind: ConfigMap}\n" + repeated(n, yamlItem) + "- *first\n",
		"no List":             "kind: AllowList\nmetadata: {name: one}\nitems:\n" + repeated(n, yamlItem),
		"JSON List":           "\n{\"kind\": \"List\", \"items\": [\n" + jsonItems + "]}",
		"JSON array":          "\n [" + jsonItems + "]",
		"JSON one by one":     repeated(n, jsonItem+"\n"),
		"text that has items": "kind: ConfigMap\ndata: \"\nitems:\n" + repeated(n, "- a rather long line of plain text, number %d\n") + "x\"\n",
	} {
		t.Run(name, func(t *testing.T) {
			roots, err := (&parser{file: "f"}).roots(chunk{text: []byte(text)})
			var want []Document
			for _, root := range roots {
				want, err = root.flatten(want)
			}
			got, gotErr := Parse("f", []byte(text))
			if err != nil || gotErr != nil || len(got) != len(want) {
				t.Fatalf("got %d documents (%v), want %d (%v)", len(got), gotErr, len(want), err)
			}
			for i := range want {
				if !bytes.Equal(got[i].JSON, want[i].JSON) || got[i].Field("data").Position != want[i].Field("data").Position {
					t.Fatalf("got %s at %v, want %s at %v", got[i].JSON, got[i].Field("data").Position, want[i].JSON, want[i].Field("data").Position)
				}
			}
		})
	}
}

func TestAListMayHaveMoreValuesThanOneObject(t *testing.T) {
	need.Slow(t, "takes much processor time")
	const n = MaxValues/100 + 1
	fields := repeated(100, `"f%d": 1, `) + `"kind": "ConfigMap"`
	for _, text := range []string{
		"kind: List\nitems:\n" + strings.Repeat("- {"+fields+"}\n", n),
		`{"kind": "List", "items": [` + strings.Repeat("{"+fields+"},", n-1) + "{" + fields + "}]}",
	} {
		if docs, err := Parse("f", []byte(text)); len(docs) != n {
			t.Errorf("%.20q gave %d documents: %v", text, len(docs), err)
		}
	}
}

func TestInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	const size = 8 << 20
	for text, want := range map[string]string{
		"kind: X\nspec:\n" + strings.Repeat("- a\n", size/4):             "fields and items",
		"kind: X\nspec: [" + strings.Repeat("1,", size/2) + "1]":         "fields and items",
		`{"kind": "X", "spec": [` + strings.Repeat("1,", size/2) + "1]}": "fields and items",
		strings.Repeat("- a\n", size/4):                                  "plain text",
		strings.Repeat("---\n#\n", size/6):                               "objects",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse("f", []byte(text))
		runtime.ReadMemStats(&after)
		// Each core may have begun a batch.
		most := uint64(12*size + runtime.GOMAXPROCS(0)*400*batchSize)
		if used := after.TotalAlloc - before.TotalAlloc; !strings.Contains(fmt.Sprint(err), want) || used > most {
			t.Errorf("%.20q took %d MiB and gave %v, want %q", text, used>>20, err, want)
		}
	}
}

package object

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"
)

func TestYAMLReadsBackAsTheSameValues(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", " ", "\n", "\r", "\t", "\x00", "\x7f", "\u0085", "\u2028", "\ufeff", "😀", "---", "#", ": ", "'", `"`, `\`,
		"yes", "off", "null", "~", "0", "0x", "1e3", "1:20", "_", ".", "2026-01-31", "=", "<<",
	})
	text := rapid.Map(rapid.SliceOfN(pieces, 0, 5), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		want := map[string]any{"large": int64(1<<53 + 1), "long": strings.Repeat("word ", 40)}
		for key, value := range rapid.MapOfN(text, text, 1, 8).Draw(t, "data") {
			want[key] = value
		}
		written, err := YAML(want)
		if err != nil {
			t.Fatal(err)
		}
		asJSON, _ := json.Marshal(want)
		for _, text := range [][]byte{written, JSONAsYAML(asJSON)} {
			var got map[string]any
			if err := utilyaml.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%q reads back as %q, with %v", text, got, err)
			}
		}
	})
}

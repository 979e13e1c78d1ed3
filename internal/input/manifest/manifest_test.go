package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	kubectlyaml "sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) []Document {
	t.Helper()
	docs, err := Parse("in.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return docs
}

func decoded(t *testing.T, data []byte) (value any) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	return value
}

func TestFilesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	const (
		plain = "apiVersion: v1\nkind: ConfigMap\ndata:\n  a: |\n    é😀\n    two\n"
		want  = `{"apiVersion":"v1","kind":"ConfigMap","data":{"a":"é😀\ntwo\n"}}`
	)
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"plain":           plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(plain, "\n", "\r"),
		"BOM":             "\ufeff" + plain,
		"BOM after cat":   "# one\n\ufeff---\n" + plain,
		"UTF-16 LE":       encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 BE":       encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"empty documents": "---\n# nothing\n--- # here\nnull\n---\n" + plain + "...\n---\n",
		"directive":       "%YAML 1.2\n---\n" + plain,
		"JSON":            "\n{\n\t\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\",\n\t\"data\": {\"a\": \"\\u00e9\\ud83d\\ude00\\ntwo\\n\"}}",
		"flow":            `--- {apiVersion: v1, kind: ConfigMap, data: {a: "é😀\ntwo\n"}}`,
		"top-level list":  "- " + want,
		"List":            `{"kind":"List","items":[{"kind":"List","items":[` + want + `]},{"kind":"List","items":null}]}`,
		"typed list":      `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"data":{"a":"é😀\ntwo\n"}}]}`,
		"repeated field":  "kind: ConfigMap\n" + plain,
	} {
		t.Run(name, func(t *testing.T) {
			docs := parse(t, text)
			if len(docs) != 1 {
				t.Fatalf("got %d documents", len(docs))
			}
			if diff := cmp.Diff(decoded(t, []byte(want)), decoded(t, docs[0].JSON)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesAreReadAsKubectlReadsThem(t *testing.T) {
	texts := []string{
		"on: 1\n80: 2\n1.5: 3\n\"no\": 4",
		"base: &b {x1: 1, x2: [2]}\nm:\n  <<: *b\n  x1: 3\nn1: *b",
		"a: &a {k: 1}\nb: &b {k: 2, l: 2}\nc: {<<: [*a, *b]}",
	}
	for value := range strings.SplitSeq(`yes|No|ON|off|y|N|yEs|"yes"|'on'|true|True|~|null||0644|0o644|0x1F|1_000|0b11|08|+5|-0|1.0|1.10|1e3|.5|`+
		`12:30|2024-01-02|2024-01-02T03:04:05Z|!!str 5|!!str no|!!int "5"|!!float 1|!!binary aGk=|500m|1.2.3|"a\x01\\\"<"|<<|=`, "|") {
		texts = append(texts, "v: "+value)
	}
	for _, text := range texts {
		want, err := kubectlyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if diff := cmp.Diff(decoded(t, want), decoded(t, parse(t, text)[0].JSON)); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestLargeIntegersKeepEveryDigit(t *testing.T) {
	const want = `{"a":9007199254740993,"b":123456789012345678901234567890}`
	for _, text := range []string{want, "a: 9007199254740993\nb: 123456789012345678901234567890"} {
		if got := string(parse(t, text)[0].JSON); got != want {
			t.Errorf("got %s", got)
		}
	}
}

func TestDocumentsAndFieldsKnowTheirLines(t *testing.T) {
	docs := parse(t, `# top
kind: A
---

kind: List
items:
- kind: B
- kind: AllowList
  metadata: {name: mine}
  items: []
---
{"kind": "D"}
{"kind": "E",
 "spec": {
   "x": 1}}
`)
	var got []string
	for _, doc := range docs {
		got = append(got, fmt.Sprint(doc.Kind(), " ", doc.Line))
	}
	got = append(got, docs[2].Field("metadata.name").String(), docs[4].Field("spec.x").String(), docs[4].Field("spec.missing").String())
	want := []string{"A 2", "B 7", "AllowList 8", "D 12", "E 13", "in.yaml:9", "in.yaml:15", "in.yaml:14"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadInputIsRefusedWithItsLine(t *testing.T) {
	bomb, mergeBomb := "a0: &a0 [x]\n", "a0: &a0 {k: v}\n"
	for i := 1; i < 30; i++ {
		refs := strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9)
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, refs)
		mergeBomb += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i, refs)
	}
	for name, c := range map[string]struct{ text, want string }{
		"missing separator":  {"kind: A\nx: 1\nkind: B\n", `in.yaml:3: field "kind" is already set on line 1`},
		"JSON duplicate":     {"{\"a\": 1,\n\"a\": 2}", `in.yaml:2: field "a" is already set on line 1`},
		"tabs":               {"a: 1\n---\na:\n\tb: 1\n", "in.yaml:4: invalid YAML"},
		"Markdown":           {"```yaml\na: 1\n```\n", "which are Markdown"},
		"no-break space":     {"a:\u00a0x\nb: 1\n", "no-break spaces"},
		"cut JSON":           {"{\"a\":\n[1,", "in.yaml:2: invalid JSON"},
		"Latin-1":            {"a: 1\nb: caf\xe9\n", "in.yaml:2: byte 0xe9"},
		"cut character":      {"a: caf\xc3", "in.yaml:1: byte 0xc3"},
		"UTF-16 unmarked":    {"a\x00:\x00", "UTF-16 without a byte-order mark"},
		"UTF-32":             {"\xff\xfe\x00\x00a\x00\x00\x00", "UTF-32"},
		"gzip":               {"\x1f\x8b\x08\x00", "binary file"},
		"comment above JSON": {"// note\n{\n\"a\": 1}", "remove the //"},
		"comment in JSON":    {"{\"a\": 1\n // note\n}", "remove the //"},
		"prose":              {"a: 1\n---\nhello", "in.yaml:3: expected fields"},
		"template":           {"a: {{ .Values.x }}", "render it first"},
		"tag":                {"password: !hunter2", "put it in quotes"},
		"unknown alias":      {"password: *hunter2", "quote a value"},
		"infinity":           {"a: .inf", "put it in quotes"},
		"items not a list":   {"kind: List\nitems: {}", "in.yaml:2: the items"},
		"alias in itself":    {"a: &a [*a]", "limit of 200"},
		"merge of itself":    {"a: &a {<<: *a}", "limit of 200"},
		"deep":               {strings.Repeat("[", 300) + strings.Repeat("]", 300), "limit of 200"},
		"very deep":          {strings.Repeat(`{"a":`, 50000), "limit of 200"},
		"alias bomb":         {bomb, "limit of 32 MiB"},
		"merge bomb":         {mergeBomb, "limit of 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Parse("in.yaml", []byte(c.text))
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestFolderGivesItsManifestsInAnyCaseAndRefusesHugeOnes(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"a.YAML": "kind: A", "b.Json": `{"kind":"B"}`, "._a.yaml": "\x00\x05", "README.md": "hi"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if docs, err := ReadPath(dir); err != nil || len(docs) != 2 || docs[1].Kind() != "B" {
		t.Fatalf("got %v, %v", docs, err)
	}
	if err := os.Truncate(filepath.Join(dir, "a.YAML"), MaxFileSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadPath(dir); err == nil || !strings.Contains(err.Error(), "limit of 256 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestDecodeNamesMistakesWithLineAndLikelyWord(t *testing.T) {
	type header struct {
		Kind string `json:"kind"`
	}
	type set struct {
		header    `json:",inline"`
		Selectors []struct {
			Namespaces []string `json:"namespaces"`
			Version    string   `json:"version"`
		} `json:"selectors"`
	}
	doc := parse(t, "kind: Set\nselectors:\n- version: v1\n- namspaces: [a]\n  Version: v2\n")[0]
	var got set
	unknown, err := doc.DecodeLenient(&got)
	if err != nil || len(unknown) != 2 || got.Kind != "Set" || got.Selectors[0].Version != "v1" || got.Selectors[1].Version != "" {
		t.Errorf("got %+v, %v, %v", got, unknown, err)
	}
	want := `in.yaml:4: unknown field "selectors[1].namspaces"; did you mean "namespaces"?
in.yaml:5: unknown field "selectors[1].Version"; did you mean "version"?`
	if err := doc.Decode(&got); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}

	want = `in.yaml:2: selectors[0].version must be text; put the value in quotes
in.yaml:3: selectors[0].namespaces must be a list; start each item with "- "`
	if err := parse(t, "selectors:\n- version: 1.10\n  namespaces: a\n")[0].Decode(&got); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestAKindInFullWidthLettersIsRecognised(t *testing.T) {
	err := parse(t, "apiVersion: davit.dev/v1alpha1\nkind: Ｒｅｓｔｏｒｅ\n")[0].CheckKind()
	if err == nil || !strings.Contains(err.Error(), `did you mean "Restore"?`) {
		t.Errorf("got %v", err)
	}
}

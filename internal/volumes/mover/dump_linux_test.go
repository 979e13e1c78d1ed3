package mover

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func gzipped(t *testing.T, content string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write([]byte(content))
	must(t, err, w.Close())
	return packed.String()
}

func TestADumpIsJudgedByItsUnpackedContent(t *testing.T) {
	t.Parallel()
	rows, padding := strings.Repeat("row\n", minDump), strings.Repeat("\x00", 10240)
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	must(t, err)
	for name, test := range map[string]struct {
		file string
		want bool
	}{
		"rows":               {rows, true},
		"gzip of rows":       {gzipped(t, rows), true},
		"zstd of rows":       {string(encoder.EncodeAll([]byte(rows), nil)), true},
		"nothing":            {"", false},
		"a tool's answer":    {"CHECKPOINT\n", false},
		"gzip of nothing":    {gzipped(t, ""), false},
		"bzip2 of nothing":   {"BZh9\x17\x72\x45\x38\x50\x90\x00\x00\x00\x00", false},
		"gzip that is cut":   {gzipped(t, rows)[:40], false},
		"tar of nothing":     {padding, false},
		"tar.gz of no files": {gzipped(t, padding), false},
	} {
		if got := holdsEnoughForADump(strings.NewReader(test.file)); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestACommandMentionsAFileByNameOrPattern(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]bool{
		"psql -f /data/out/dump-1.sql":      true,
		"cat /data/out/dump-*.sql | psql":   true,
		"chown app /data/*; psql -c vacuum": false,
		"/load.sh":                          false,
	} {
		if got := Mentions([]string{"sh", "-c", script}, "out/dump-1.sql"); got != want {
			t.Errorf("%s: got %t", script, got)
		}
	}
}

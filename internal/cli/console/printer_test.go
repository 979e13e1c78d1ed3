package console

import (
	"encoding/json"
	"strings"
	"testing"

	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

func TestTextFromAClusterCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	p := &Printer{w: &out}
	p.Printf("%s\n", "a\x1b[2Jb\u009b\u202e\rc\xff")
	p.Table([][]string{{"one\ntwo", "\x07"}})
	if want := `a\u001b[2Jb\u009b\u202e\u000dc\ufffd` + "\none two  " + `\u0007` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestJSONCannotDriveTheTerminalAndKeepsItsMeaning(t *testing.T) {
	const name = "a\x1b[2J\u009b\u202e\x7f\"\n\\\u009b"
	var out strings.Builder
	(&Printer{w: &out}).JSON(name)
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != name || Printable(out.String()) != out.String() {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestANameCannotPassForAnotherLineOfAPlan(t *testing.T) {
	var out strings.Builder
	c := &Console{Out: &Printer{w: &out}}
	c.PrintItem(report.Item{Key: object.Key{Kind: "ClusterRole", Name: "a\ndelete b"}, Action: report.Create}, Plain)
	if strings.Count(out.String(), "\n") != 1 {
		t.Errorf("got %q", out.String())
	}
}

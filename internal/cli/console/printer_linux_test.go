package console

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyATerminalWithoutNoColorGetsColor(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	t.Setenv("TERM", "xterm")
	t.Setenv("NO_COLOR", "")
	colored := func(p *Printer) bool {
		var out strings.Builder
		p.w = &out
		p.Colorf(Cyan, "text")
		return out.String() != "text"
	}
	if !colored(newPrinter(terminal)) {
		t.Error("a terminal gets no color")
	}
	if colored(newPrinter(&strings.Builder{})) {
		t.Error("a pipe gets color")
	}
	t.Setenv("NO_COLOR", "1")
	if colored(newPrinter(terminal)) {
		t.Error("NO_COLOR is ignored")
	}
}

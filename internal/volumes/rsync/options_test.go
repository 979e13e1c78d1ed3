package rsync

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestExtrasBecomeArguments(t *testing.T) {
	for extras, want := range map[string][]string{
		"--compress":                  {"--compress"},
		" --acls   --xattrs ":         {},
		"-AXz -B4096":                 {"--compress", "--block-size=4096"},
		`--exclude "my dir/" -z`:      {"--filter=- my dir/", "--compress"},
		"--exclude #tmp -z":           {"--filter=- #tmp", "--compress"},
		"--exclude=$(id);x":           {"--filter=- $(id);x"},
		"--exclude --rsh=x":           {"--filter=- --rsh=x"},
		`-f '+ keep' --no-p --no-i-r`: {"--filter=+ keep", "--no-p", "--no-i-r"},
	} {
		c, err := Options{Extras: extras, Attempts: 1, Streams: 1}.compile()
		if err != nil {
			t.Errorf("%s: %v", extras, err)
		} else if got := c.args[2:]; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", extras, got, want)
		}
	}
}

func TestUnsafeExtrasAreRefused(t *testing.T) {
	for extras, want := range map[string]string{
		"--rsh=sh":              "runs a command",
		"-ze sh":                "runs a command",
		"--rsync-path x":        "runs a command",
		"-M--log-file=x":        "runs a command",
		"--remove-source-files": "alters the source",
		"--log-file=data/x":     "writes a file",
		"--size-only":           "old or missing data",
		"--bwlimit=5":           "rsync_opt_bwlimit",
		"--filter='merge x'":    "only the rules",
		"--remove-source":       "not an option that davit knows",
		"--no-dry-run":          "not an option that davit knows",
		"/etc":                  "not an option",
		"-z ; reboot":           "not an option",
		"--exclude":             "needs a value",
		"--compress=yes":        "takes no value",
		"--exclude 'x":          "check the quotes",
	} {
		options := DefaultOptions()
		options.Extras = extras
		if err := options.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", extras, err, want)
		}
	}
}

func TestDryRunIsSeenInEveryForm(t *testing.T) {
	for extras, want := range map[string]bool{"--dry-run": true, "-zn": true, "--exclude -n": false, "": false} {
		options := DefaultOptions()
		if options.Extras = extras; options.DryRun() != want {
			t.Errorf("%q: want %v", extras, want)
		}
	}
}

func TestProgressAddsUpStreams(t *testing.T) {
	var m meter
	m.startCopying(20, 5e6)
	one, two := &lineWriter{line: m.newCounter()}, &lineWriter{line: m.newCounter()}
	fmt.Fprint(one, "100% sure.txt\n\r     32,768   0%    0.00kB/s    0:00:00  \r  1,234,567  45%  1.2")
	fmt.Fprint(two, "\r  2.50M  99%  9.10MB/s  0:00:01 (xfr#3, to-chk=0/4)\r")
	fmt.Fprint(one, "3MB/s  0:00:01 (xfr#12, ir-chk=3/100)\n")
	if p := m.read(); p.Bytes != 3734567 || p.Files != 15 || p.Rate == 0 {
		t.Errorf("progress: %+v", p)
	}
}

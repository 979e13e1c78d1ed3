package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"

	"davit.dev/davit/internal/cli/console"
)

// allCommands returns a fresh tree of the commands that users see, each before those it holds.
func allCommands() []*cobra.Command {
	var all []*cobra.Command
	var walk func(*cobra.Command)
	walk = func(command *cobra.Command) {
		if !command.Hidden {
			all = append(all, command)
			for _, sub := range command.Commands() {
				walk(sub)
			}
		}
	}
	root := rootCommand(&globals{Console: console.New(nil, io.Discard, io.Discard)})
	root.InitDefaultCompletionCmd()
	walk(root)
	return all
}

func isCobras(command *cobra.Command) bool {
	return strings.HasPrefix(command.CommandPath(), "davit completion")
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	t.Setenv("DAVIT_MOVER_IMAGE", "")
	var page strings.Builder
	page.WriteString("<!-- Made by 'make generate' from the commands' own help. Do not edit. -->\n# Commands\n")
	for _, command := range allCommands() {
		if command.HasParent() && command.HasSubCommands() && command.Long == "" || command.HasParent() && isCobras(command.Parent()) {
			continue
		}
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n\n```text\n", command.CommandPath(), command.Short)
		parts := []string{command.UseLine(), command.Long, command.Example, command.LocalFlags().FlagUsagesWrapped(110)}
		for i, part := range parts {
			parts[i] = strings.TrimRight(part, "\n")
		}
		fmt.Fprintf(&page, "%s\n```\n", strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"))
	}
	wantGenerated(t, "../../docs/commands.md", page.String())
}

func TestHelpHasExamplesAndFitsATerminal(t *testing.T) {
	for _, command := range slices.DeleteFunc(allCommands(), isCobras) {
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has no example of itself", command.CommandPath())
		}
		wantValidCommandLines(t, command.CommandPath(), command.Example)
		for line := range strings.SplitSeq(command.Long+"\n"+command.UsageString(), "\n") {
			if len(line) > 80 {
				t.Errorf("the help of %s has a line of %d columns: %s", command.CommandPath(), len(line), line)
			}
		}
	}
}

func TestManualShowsOnlyRealCommandsAndPages(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for _, path := range slices.Concat(glob(t, "../../*.md"), glob(t, "../../docs/*.md")) {
		text := readFile(t, path)
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), match[1])); err != nil {
				t.Errorf("%s has a dead link: %v", path, err)
			}
		}
		for i, block := range strings.Split(text, "```") {
			if i%2 == 1 && !strings.HasPrefix(block, "text") {
				wantValidCommandLines(t, path, block)
			}
		}
	}
}

// wantValidCommandLines checks the commands and flags of each line that runs davit.
func wantValidCommandLines(t *testing.T, where, text string) {
	t.Helper()
	call := regexp.MustCompile(`(?m)(?:^\s*|[$|&] )davit ([^|>&\n]*)`)
	for _, match := range call.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
		args, err := shlex.Split(match[1])
		command := allCommands()[0]
		if err == nil {
			command, args, err = command.Find(args)
		}
		if err == nil {
			err = command.ParseFlags(args)
		}
		if err == nil {
			err = command.ValidateArgs(command.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: davit %s: %v", where, match[1], err)
		}
	}
}

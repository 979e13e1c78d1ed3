package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/cli/console"
	"davit.dev/davit/internal/cli/setting"
	"davit.dev/davit/internal/model/report"
)

// addOutputFlag gives a command -o, with text, json and any others.
func addOutputFlag(g *globals, command *cobra.Command, others ...string) {
	formats := append([]string{console.Text, console.JSON}, others...)
	setting.Choice(&g.Format, "format", formats...).AddP(command.Flags(), "output", "o", "output format: "+strings.Join(formats, ", "))
	completeWith(command, "output", formats...)
}

// addFindingFlags gives --allow and --show-notes to a command that can end Incomplete.
func addFindingFlags(g *globals, command *cobra.Command, allowance *v1alpha1.Allowance) {
	setting.Codes(&allowance.Allow).Add(command.Flags(), "allow", "accept the gaps with these `codes`, which then become notes")
	command.Flags().BoolVar(&g.ShowNotes, "show-notes", false, "also print what went as asked, as a dry run does")
	completeWith(command, "allow", report.Allowable()...)
}

func completeWith(command *cobra.Command, flag string, words ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// acceptYes gives --yes to the commands that write and have no question to ask,
// so that a script can give it to every command that writes.
func acceptYes(command *cobra.Command) {
	if flags := command.Flags(); flags.Lookup("dry-run") != nil && flags.Lookup("yes") == nil {
		flags.BoolP("yes", "y", false, "never ask; this command has no question, so it runs the same without")
	}
	for _, sub := range command.Commands() {
		acceptYes(sub)
	}
}

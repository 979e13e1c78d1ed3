package cli

import (
	"github.com/spf13/cobra"

	"davit.dev/davit/internal/cli/repository"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/upkeep"
)

func backupVerifyCommand(g *globals) *cobra.Command {
	var flags repository.Flags
	command := &cobra.Command{
		Use:   "verify NAME",
		Short: "Read and check every byte of a backup",
		Long: `Read every object and file of a backup from the repository, and check each
against its hash. No cluster is needed. Damage gives exit code 1, and the report
names the objects and files that it touches.`,
		Example:           "  davit backup verify first\n  davit backup verify first -o json",
		Args:              takes(1, 1),
		ValidArgsFunction: completeBackups(&flags),
		RunE: func(command *cobra.Command, args []string) error {
			r, err := flags.Open(command.Context(), workflow.Existing)
			if err != nil {
				return err
			}
			result, err := upkeep.Verify(command.Context(), r, args[0])
			printDamage(g, result)
			return g.Conclude(result, err, func() {
				g.Out.Conclusion("Backup %s is intact (%s read)", result.Name, report.Size(result.BytesRead))
			})
		},
	}
	flags.Add(command.Flags(), g.Console)
	addFindingFlags(g, command, &g.Allowance)
	addOutputFlag(g, command)
	return command
}

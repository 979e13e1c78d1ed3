package cli

import (
	"github.com/spf13/cobra"

	"davit.dev/davit/internal/managed"
)

func repoExportPasswordCommand(g *globals) *cobra.Command {
	command := &cobra.Command{
		Use:   "export-password managedresource/NAME",
		Short: "Print the password of the repository in a claimed bucket",
		Long: `Print the password of the repository in a ManagedResource's bucket. Keep it
outside the cluster: without it, the backups cannot be read once the cluster is
lost.`,
		Example: "  davit repo export-password managedresource/shop-backups-5d4140 > password",
		Args:    takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			client, err := g.kube.connect()
			if err != nil {
				return err
			}
			result, err := managed.ExportPassword(command.Context(), client, args[0])
			return g.Conclude(result, err, func() {
				g.Out.Printf("%s\n", result.Password)
				g.Log.Printf("It opens --repo %s\n", result.Repository)
			})
		},
	}
	addOutputFlag(g, command)
	return command
}

package cli

import (
	"time"

	"github.com/spf13/cobra"

	"davit.dev/davit/internal/volumes/mover"
)

func moverCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "mover",
		Short:   "Copy a volume for the davit on the other end of the standard streams",
		Example: "  davit mover idle",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return mover.Serve(command.Context(), command.InOrStdin(), command.OutOrStdout())
		},
	}
	var patience time.Duration
	idle := &cobra.Command{
		Use:     "idle",
		Short:   "Keep a mover's container running",
		Example: "  davit mover idle",
		RunE:    func(command *cobra.Command, _ []string) error { return mover.Idle(command.Context(), patience) },
	}
	idle.Flags().DurationVar(&patience, "patience", 0, "how much longer than two hours to stay while unused")
	// Each of these is a container's first process, beside which davit starts its sessions.
	command.AddCommand(idle, &cobra.Command{
		Use:     "stay",
		Short:   "Keep a mover's container running for as long as its pod",
		Example: "  davit mover stay",
		Run:     func(command *cobra.Command, _ []string) { <-command.Context().Done() },
	}, &cobra.Command{
		Use:     "await FILE",
		Short:   "Hold a pod's start until its volumes are filled",
		Example: "  davit mover await /gate/open",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return mover.AwaitGate(command.Context(), args[0]) },
	})
	return command
}

package cli

import (
	"github.com/spf13/cobra"

	"davit.dev/davit/internal/cli/console"
	"davit.dev/davit/internal/managed"
)

func rebindCommand(g *globals) *cobra.Command {
	var (
		options managed.RebindOptions
		yes     bool
	)
	command := &cobra.Command{
		Use:   "rebind pv/NAME|managedresource/NAME --to NAMESPACE/CLAIM",
		Short: "Hand a Released volume or managed resource to a claim",
		Long: `Hand a Released PersistentVolume or ManagedResource, with the data that is on
it, to one claim. A claim that does not exist yet gets it once it does, and no
other claim can take it meanwhile.`,
		Example: `  davit rebind managedresource/shop-orders-5d4140 --to shop/orders --dry-run
  davit rebind pv/pvc-0a1b2c --to shop/data`,
		Args: takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			client, err := g.kube.connect()
			if err != nil {
				return err
			}
			options.What, options.Consent = args[0], g.AskIfAttended(yes)
			r, err := managed.Rebind(command.Context(), client, options)
			return g.Conclude(r, err, func() {
				for _, item := range r.Items {
					g.Out.Printf("%s %s\n", item.Key.Short(), item.Reason)
				}
				if r.DryRun {
					g.Out.Colorf(console.Bold, "Dry run; nothing was changed.\n")
				}
			})
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.To, "to", "", "the claim, as NAMESPACE/CLAIM")
	flags.BoolVar(&options.DryRun, "dry-run", false, "show the plan and change nothing")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask on a terminal")
	_ = command.MarkFlagRequired("to") // The flag exists.
	addOutputFlag(g, command)
	return command
}

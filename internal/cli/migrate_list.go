package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"davit.dev/davit/internal/workflow/migrate"
)

func migrateListCommand(g *globals) *cobra.Command {
	var from, namespace string
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"get", "ls"},
		Short:   "List the migrations that a cluster is the source of",
		Example: "  davit migrate list --from-context old",
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := g.kube.connectTo(from)
			if err != nil {
				return err
			}
			listing, err := migrate.List(command.Context(), client, namespace)
			return g.Conclude(listing, err, func() { printMigrations(g, listing.Migrations) })
		},
	}
	command.Flags().StringVar(&from, "from-context", "", "kubeconfig `context` of the source (default the current one)")
	command.Flags().StringVar(&namespace, "record-namespace", "", "only the records in this `namespace` (default all that you may read)")
	_ = command.RegisterFlagCompletionFunc("from-context", g.kube.completeContexts)
	addFindingFlags(g, command, &g.Allowance)
	addOutputFlag(g, command)
	return command
}

func printMigrations(g *globals, migrations []migrate.Summary) {
	if len(migrations) == 0 {
		g.Log.Printf("There are no migrations; 'davit migrate plan' begins one.\n")
		return
	}
	rows := [][]string{{"NAME", "RECORD IN", "PHASE", "VOLUMES", "DESTINATION", "UPDATED"}}
	for _, m := range migrations {
		age := duration.HumanDuration(max(0, time.Since(m.Updated))) + " ago"
		rows = append(rows, []string{m.Name, m.RecordNamespace, string(m.Phase), fmt.Sprint(m.Volumes), m.Destination, age})
	}
	g.Out.Table(rows)
}

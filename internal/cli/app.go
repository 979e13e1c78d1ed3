package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/cli/setting"
	"davit.dev/davit/internal/objects/inventory"
	"davit.dev/davit/internal/workflow/sync"
)

func appCommand(g *globals) *cobra.Command {
	command := group("app", "List, inspect and delete synced apps", appListCommand(g), appStatusCommand(g), appDeleteCommand(g))
	command.Example = "  davit app list\n  davit app status shop\n  davit app delete shop --dry-run"
	return command
}

func oneApp(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one app's NAME, as 'davit app list' shows it")
	}
	return nil
}

func completeApps(g *globals, inventoryNamespace *string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if client, err := g.kube.connect(); err == nil && len(args) == 0 {
			apps, _, _ := inventory.NewStore(client, *inventoryNamespace).List(command.Context())
			for _, summary := range apps {
				names = append(names, summary.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func appListCommand(g *globals) *cobra.Command {
	var namespace string
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"get", "ls"},
		Short:   "List the apps, with how many of their objects are ready",
		Example: "  davit app list\n  davit app list --inventory-namespace team-a -o json",
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := g.kube.connect()
			if err != nil {
				return err
			}
			result, err := sync.List(command.Context(), client, namespace)
			return g.Conclude(result, err, func() {
				if len(result.Apps) == 0 {
					g.Log.Printf("Inventory namespace %s has no apps; 'davit sync' makes one.\n", namespace)
					return
				}
				printApps(g, result.Apps...)
			})
		},
	}
	addInventoryFlag(g, command, &namespace)
	addOutputFlag(g, command)
	return command
}

func printApps(g *globals, apps ...sync.App) {
	rows := [][]string{{"NAME", "NAMESPACE", "STATE", "READY", "CHANGED"}}
	for _, synced := range apps {
		rows = append(rows, []string{
			synced.Name, cmp.Or(synced.Namespace, "-"), string(synced.State),
			fmt.Sprintf("%d/%d", synced.Ready, synced.Objects), duration.HumanDuration(max(0, time.Since(synced.Changed))) + " ago",
		})
	}
	g.Out.Table(rows)
}

func appStatusCommand(g *globals) *cobra.Command {
	var namespace string
	command := &cobra.Command{
		Use:               "status NAME",
		Short:             "Show the live state and health of an app's objects",
		Example:           "  davit app status shop\n  davit app status shop -o json | jq '.objects[] | select(.ready | not)'",
		Args:              oneApp,
		ValidArgsFunction: completeApps(g, &namespace),
		RunE: func(command *cobra.Command, args []string) error {
			client, err := g.kube.connect()
			if err != nil {
				return err
			}
			result, err := sync.Inspect(command.Context(), client, namespace, args[0])
			return g.Conclude(result, err, func() { printAppStatus(g, result) })
		},
	}
	addInventoryFlag(g, command, &namespace)
	addOutputFlag(g, command)
	return command
}

var roleNotes = map[inventory.Role]string{inventory.Departed: "left the manifests", inventory.Variant: "made by the pipeline", inventory.Hook: "made by a hook"}

func printAppStatus(g *globals, status *sync.AppStatus) {
	printApps(g, status.App)
	rows := [][]string{{"OBJECT", "HEALTH", "NOTE"}}
	for _, o := range status.Objects {
		note := roleNotes[o.Role]
		if !o.Ready {
			note = cmp.Or(o.Message, note)
		}
		rows = append(rows, []string{o.Key.Short(), o.Health, note})
	}
	g.Out.Printf("\n")
	g.Out.Table(rows)
}

func appDeleteCommand(g *globals) *cobra.Command {
	var f syncFlags
	command := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an app and its objects, after a backup",
		Long: `Delete an app's objects under the guards of a prune, after a backup, and then
its record. While an object is held, the app stays on record.`,
		Example:           "  davit app delete shop --dry-run\n  davit app delete shop --yes\n  davit app delete shop --orphan --yes",
		Args:              oneApp,
		ValidArgsFunction: completeApps(g, &f.env.RecordNamespace),
		RunE: func(command *cobra.Command, args []string) error {
			f.request.Name, f.request.Spec.Action = args[0], v1alpha1.SyncDelete
			return f.change(command.Context(), g)
		},
	}
	setting.Bool(&f.request.Spec.Orphan).Add(command.Flags(), "orphan", "delete only the app's record, and leave its objects")
	f.addChange(g, command)
	return command
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/cli/console"
	"davit.dev/davit/internal/cli/setting"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/sync"
)

func syncCommand(g *globals) *cobra.Command {
	var f syncFlags
	command := &cobra.Command{
		Use:   "sync PATH",
		Short: "Apply an app's manifests, and prune what left them",
		Long: `Apply an app's manifests. With --prune, back up and delete what left them.

PATH is a YAML or JSON file, a folder of them, a kustomization, a local Helm
chart, or - for standard input. An app.pipecd.yaml in the folder is honoured,
pipeline included; flags override it.`,
		Example: `  davit sync ./manifests --name shop -n shop --prune --dry-run
  davit sync ./overlays/prod --name shop --prune --wait
  davit sync ./chart --name shop -n shop -f prod.yaml --set image.tag=v2
  davit sync ./app-that-pipecd-deployed --adopt
  kubectl kustomize . | davit sync - --name shop`,
		Args: onePath,
		RunE: func(command *cobra.Command, args []string) error {
			f.request.Spec.Path = args[0]
			return f.change(command.Context(), g)
		},
	}
	flags, spec := command.Flags(), &f.request.Spec
	f.addSource(g, command)
	setting.Optional(&spec.Prune, "bool", setting.ParseBool).Add(flags, "prune", "delete the objects that left the manifests")
	setting.Bool(&spec.Adopt).Add(flags, "adopt", "take over existing objects that the app did not create")
	setting.Bool(&spec.Quick).Add(flags, "quick", "skip the app's pipeline")
	setting.Bool(&spec.Wait).Add(flags, "wait", "wait until the objects are ready, and only then prune; in a pipeline, also after each rollout")
	f.addChange(g, command)
	return command
}

// change runs a request that may change an app.
func (f *syncFlags) change(ctx context.Context, g *globals) error {
	f.env.Repository = workflow.NewRepository(f.repo.Open)
	outcome, err := run(ctx, g, f.env, &f.request, nil)
	result, began := outcome.(*sync.Report)
	if !began {
		return err
	}
	defer printOtherUndos(g, result)
	return g.Conclude(result, err, func() {
		printStages(g, result)
		g.PrintPlan(result.Report)
	})
}

func printStages(g *globals, r *sync.Report) {
	if !r.DryRun {
		return // Each was logged as it began.
	}
	for i, stage := range r.Stages {
		g.Out.Printf("stage %-3d %s\n", i+1, stage.Name)
	}
}

// printOtherUndos follows the report, which names only one backup.
func printOtherUndos(g *globals, r *sync.Report) {
	if len(r.OtherUndoBackups) == 0 || g.Format == console.JSON {
		return
	}
	g.Log.Printf("Other steps took backups of their own. To bring back all of it, also run:\n")
	for _, name := range r.OtherUndoBackups {
		g.Log.Printf("  davit restore create --from-backup %s --existing-resource-policy update\n", name)
	}
}

func diffCommand(g *globals) *cobra.Command {
	var f syncFlags
	f.request.Spec.Action, f.request.Spec.Prune = v1alpha1.SyncDiff, new(true)
	command := &cobra.Command{
		Use:   "diff PATH",
		Short: "Show an app's drift and pending changes",
		Long: `Show what 'davit sync --prune' would change, as a diff. It changes nothing, and
exits with 4 if there are differences. The values of Secrets are masked.`,
		Example: `  davit diff ./manifests --name shop -n shop
  davit diff ./chart --name shop -n shop --set image.tag=v2
  davit diff ./pipecd-app -o json | jq -r '.changes[].key'`,
		Args: onePath,
		RunE: func(command *cobra.Command, args []string) error {
			f.request.Spec.Path = args[0]
			outcome, err := run(command.Context(), g, f.env, &f.request, nil)
			result, began := outcome.(*sync.Difference)
			if !began {
				return err
			}
			if err := g.Conclude(result, err, func() { printAppDifference(g, result) }); err != nil || len(result.Changes) == 0 {
				return err
			}
			return console.ErrDifferences
		},
	}
	flags, spec := command.Flags(), &f.request.Spec
	f.addSource(g, command)
	setting.Optional(&spec.Prune, "bool", setting.ParseBool).Default("true").Add(flags, "prune", "count the objects that left the manifests as differences")
	setting.Bool(&spec.PruneVolumes).Add(flags, "prune-volumes", "also count those that a prune holds for their data")
	addInventoryFlag(g, command, &f.env.RecordNamespace)
	addFindingFlags(g, command, &spec.Allowance)
	addOutputFlag(g, command)
	return command
}

func printAppDifference(g *globals, d *sync.Difference) {
	for _, change := range d.Changes {
		g.Out.Colorf(console.Bold, "%s %s\n", change.Action, change.Key.Short())
		g.PrintUnified(change.Diff)
	}
	if len(d.Changes) > 0 {
		g.Out.Conclusion("App %s differs in %d of %s.", d.Name, len(d.Changes), report.Count(len(d.Items), "object"))
	} else if len(d.Errors) == 0 {
		g.Out.Conclusion("App %s has no differences (%s compared).", d.Name, report.Count(len(d.Items), "object"))
	}
}

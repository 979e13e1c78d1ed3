package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/cli/repository"
	"davit.dev/davit/internal/cli/setting"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/doctor"
	"davit.dev/davit/internal/workflow/doctor/rights"
)

func doctorCommand(g *globals) *cobra.Command {
	var (
		request v1alpha1.Doctor
		env     workflow.Env
		repo    repository.Flags
	)
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Try a cluster and a repository before the first backup",
		Long: `Try your rights, the store, the repository's password, a mover, and each
storage class with its snapshots, and say what to change.

Each class gets a scratch claim, which is written, backed up, compared and
deleted. No other volume is touched, and no repository is created.

Exit code 3 means that a check failed, which is named.`,
		Example: `  davit doctor
  davit doctor --dry-run
  davit doctor -n shop --jobs backup,restore --storage-classes fast`,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if env.Location, err = repo.Locate(); err != nil {
				return err
			}
			env.Repository, request.Namespace = workflow.NewRepository(repo.Open), g.kube.namespace()
			outcome, err := run(command.Context(), g, env, &request, nil)
			result, began := outcome.(*doctor.Report)
			if !began {
				return err
			}
			return g.Conclude(result, err, func() { printChecklist(g, result) })
		},
	}
	flags, spec := command.Flags(), &request.Spec
	setting.Text(&spec.Namespace, "string").AddP(flags, "namespace", "n",
		"check the rights for this namespace alone, and run there (default: rights for the whole cluster, in the context's namespace)")
	setting.List(&spec.Jobs).Add(flags, "jobs", "jobs whose rights to check, of "+strings.Join(rights.JobNames(), ", ")+" (default backup)")
	setting.List(&spec.StorageClasses).Add(flags, "storage-classes", "storage classes to try (default all)")
	setting.Text(&spec.ClaimSize, "string").Add(flags, "claim-size", "`quantity` that each scratch claim asks for (default "+doctor.DefaultClaimSize+")")
	setting.Timeout(&spec.MoverStartTimeout).Default(doctor.DefaultTimeout.String()).Add(flags, "timeout", "how long each check may take")
	flags.BoolVar(&env.DryRun, "dry-run", false, "show what would be tried, and create nothing")
	repo.Add(flags, g.Console)
	addMoverFlags(flags, &spec.Movers)
	// A backup's flags can be given as they are. Here, that one is another name for --timeout.
	flags.Lookup("mover-start-timeout").Hidden = true
	command.MarkFlagsMutuallyExclusive("timeout", "mover-start-timeout")
	addFindingFlags(g, command, &spec.Allowance)
	addOutputFlag(g, command)
	completeWith(command, "jobs", rights.JobNames()...)
	_ = command.RegisterFlagCompletionFunc("namespace", g.kube.completeNamespaces)
	command.AddCommand(rbacCommand(g))
	return command
}

var stateWords = map[doctor.State]string{
	doctor.Passed: "ok", doctor.Limited: "limited", doctor.Failed: "FAILED", doctor.Skipped: "skipped", doctor.Planned: "would",
}

func printChecklist(g *globals, result *doctor.Report) {
	var rows [][]string
	counts := map[doctor.State]int{}
	for _, check := range result.Checks {
		rows = append(rows, []string{stateWords[check.State], check.Name, check.Detail})
		counts[check.State]++
	}
	g.Out.Table(rows)
	live := func(f report.Finding) bool {
		return f.Code == report.ClassWithoutSnapshots || f.Code == report.SnapshotNotTaken
	}
	if slices.ContainsFunc(result.Findings, live) && !result.DryRun { // A dry run prints the notes.
		g.Out.Printf("%s\n", g.Out.Wrapped("Without snapshots, a volume is copied while the app runs. "+
			"A busy database then needs a pre hook that pauses it or writes a dump.", 0))
	}
	if result.DryRun {
		g.Out.Conclusion("Dry run of doctor; nothing was created. %s would follow", report.Count(counts[doctor.Planned], "check"))
		return
	}
	g.Out.Conclusion("doctor: %s (%d ok, %d limited, %d skipped, %d failed)", result.Status,
		counts[doctor.Passed], counts[doctor.Limited], counts[doctor.Skipped], counts[doctor.Failed])
}

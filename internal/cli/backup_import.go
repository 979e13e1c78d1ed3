package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"davit.dev/davit/internal/cli/repository"
	"davit.dev/davit/internal/input/compat/tarball"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/workflow"
	"davit.dev/davit/internal/workflow/backup"
)

func backupImportCommand(g *globals) *cobra.Command {
	var flags repository.Flags
	var options backup.ImportOptions
	limits := tarball.DefaultLimits
	command := &cobra.Command{
		Use:   "import FILE",
		Short: "Turn a Velero or Rancher archive into a backup",
		Long: fmt.Sprintf(`Turn a Velero tarball or an unencrypted Rancher archive into a backup of its
objects. Neither holds volume data.

An archive may have %d entries, and unpack to %s each
and %s in all.`,
			limits.Entries, report.Size(limits.EntryBytes), report.Size(limits.TotalBytes)),
		Example: `  davit backup import backups/shop/shop.tar.gz
  davit backup import nightly-2026-01-31T02-00-00Z.tar.gz --name rancher`,
		Args: takes(1, 1),
		RunE: func(command *cobra.Command, args []string) error {
			file, err := openArchive(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			options.File, options.FileName, options.Name = file, args[0], cmp.Or(options.Name, nameOfArchive(args[0]))
			options.Allow = workflow.Allowed(g.Allowance)
			result, err := backup.Import(command.Context(), func(ctx context.Context) (*repo.Repository, error) {
				return flags.Open(ctx, workflow.WriteAccess(options.DryRun))
			}, options)
			return g.Conclude(result, err, func() {
				if result.DryRun {
					printContents(g, result.Items, true)
				}
				printSaved(g, result)
			})
		},
	}
	flags.Add(command.Flags(), g.Console)
	command.Flags().StringVar(&options.Name, "name", "", "name of the backup (default the file's)")
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "only check the archive, and list its objects")
	addFindingFlags(g, command, &g.Allowance)
	addOutputFlag(g, command)
	return command
}

func openArchive(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, report.Refusef("%s is a folder; give the .tar.gz file in it", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, report.Refusef("read the archive: %w; give the path of a .tar.gz file on this machine", err)
	}
	return file, nil
}

// nameOfArchive is a file's name without its extensions, and with dashes for what a backup's name cannot have.
func nameOfArchive(path string) string {
	name := filepath.Base(path)
	for _, extension := range []string{".enc", ".gz", ".tgz", ".tar"} {
		if strings.EqualFold(filepath.Ext(name), extension) {
			name = name[:len(name)-len(extension)]
		}
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return archive.CheckName("a"+string(r)) != nil })
	return cmp.Or(strings.TrimLeft(strings.Join(words, "-"), "._-"), "imported")
}

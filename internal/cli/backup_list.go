package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"davit.dev/davit/internal/cli/repository"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
)

type backupList struct {
	*report.Report
	Backups []listedBackup `json:"backups"`
	// Unreadable has the IDs of the snapshot files that are damaged.
	Unreadable []string `json:"unreadable,omitempty"`
}

type listedBackup struct {
	archive.Info
	Expires time.Time `json:"expires,omitzero"`
}

func backupListCommand(g *globals) *cobra.Command {
	var flags repository.Flags
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"get", "ls"},
		Short:   "List the backups in the repository, oldest first",
		Long: `List the backups in the repository, oldest first. It needs no cluster. Sizes
are those of objects and files, before compression and deduplication.`,
		Example: "  davit backup list\n  davit backup list -o json | jq -r '.backups[-1].name'",
		RunE: func(command *cobra.Command, _ []string) error {
			listing, err := listBackups(command.Context(), &flags)
			result := backupList{Report: report.New("backup list", ""), Backups: []listedBackup{}}
			for _, info := range listing.Backups {
				result.Backups = append(result.Backups, listedBackup{info, info.Expires()})
			}
			for _, damage := range listing.Unreadable {
				result.Unreadable = append(result.Unreadable, damage.File.Name)
			}
			result.Record(listing.Findings()...)
			return g.Conclude(result, err, func() { printBackups(g, result) })
		},
	}
	flags.Add(command.Flags(), g.Console)
	addOutputFlag(g, command)
	return command
}

func printBackups(g *globals, list backupList) {
	if len(list.Backups)+len(list.Unreadable) == 0 {
		g.Log.Printf("The repository has no backups yet; make one with 'davit backup create'.\n")
		return
	}
	rows := [][]string{{"NAME", "STATUS", "AGE", "OBJECTS", "VOLUMES", "SIZE", "SERIES", "GAPS"}}
	for _, b := range list.Backups {
		rows = append(rows, []string{
			b.Name, string(b.Status), duration.HumanDuration(max(0, time.Since(b.Time))),
			fmt.Sprint(b.Objects), fmt.Sprint(b.Volumes), report.Size(b.Bytes), string(b.Series), gapCodes(b.Info),
		})
	}
	for _, id := range list.Unreadable {
		rows = append(rows, []string{id[:8], "Unreadable", "-", "-", "-", "-", "-", "-"})
	}
	g.Out.Table(rows)
}

func gapCodes(b archive.Info) string {
	var words []string
	for _, code := range b.Gaps {
		words = append(words, string(code))
	}
	for _, code := range b.Allowed {
		words = append(words, string(code)+"(allowed)")
	}
	return cmp.Or(strings.Join(words, ","), "-")
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/compat/rancher"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/workflow/schedules"
)

// read completes the request from the files that the flags name. That of -f is
// Rancher's Backup, ours, or a Schedule, of which the backup is then one run.
func (f *backupCreateFlags) read(g *globals, command *cobra.Command) (file *resourceFile, lineage archive.Lineage, err error) {
	ctx, request, selected := command.Context(), &f.request, &f.env.Files.Selection
	if f.file != "" {
		if file, err = readResourceFile(g.In, f.file, "Backup", "Schedule"); err != nil {
			return nil, lineage, err
		}
	}
	switch {
	case file == nil:
	case schema.FromAPIVersionAndKind(file.main.APIVersion(), file.main.Kind()).GroupKind() == rancher.BackupKind:
		request.Name, err = selected.AddRancherBackup(file.main)
		err, file = cmp.Or(err, selected.AddDocuments(file.others)), nil // It has none of our fields.
	default:
		if err = f.decode(file); err == nil {
			replayFlags(command.Flags(), &request.Spec.Filter, &v1alpha1.Mappings{}, request.Namespace)
			err = selected.AddDocuments(file.rules())
		}
	}
	request.Status = v1alpha1.BackupStatus{Series: f.series}
	if err == nil {
		err = f.files.addTo(selected)
	}
	if err != nil || file == nil {
		return nil, lineage, err
	}
	if lineage, err = f.joinSchedule(ctx, g, file, command.Flags().Changed("series")); err != nil {
		return nil, lineage, err
	}
	noteIdentity(ctx, g, request)
	return file, lineage, useRepositoryOf(ctx, g, file, request, request.Spec.Repository, &f.repo)
}

func (f *backupCreateFlags) decode(file *resourceFile) error {
	f.request = v1alpha1.Backup{}
	if file.main.Kind() == "Backup" {
		return file.decode(&f.request)
	}
	schedule := &v1alpha1.Schedule{}
	if err := file.decode(schedule); err != nil {
		return err
	}
	if f.keep.IsZero() {
		f.keep = schedules.Retention(schedule)
	}
	f.request = *schedules.BackupOf(schedule)
	f.request.Name = archive.GenerateName(schedule.Name, time.Now())
	return file.explain(schedule, f.keep.Validate())
}

// joinSchedule gives the request the settings of the Schedule whose label it has.
// Unless the user has named a series, it also picks that, and returns the lineage
// if the backup counts as a run of the Schedule.
func (f *backupCreateFlags) joinSchedule(ctx context.Context, g *globals, file *resourceFile, seriesNamed bool) (archive.Lineage, error) {
	request := &f.request
	name := request.Labels[v1alpha1.ScheduleLabel]
	if name == "" {
		return archive.Lineage{}, nil
	}
	schedule, err := findSchedule(ctx, g, file, request.Namespace, name)
	if schedule != nil && file.main.Kind() == "Backup" {
		schedules.Inherit(request, schedule)
	}
	if err != nil || seriesNamed {
		return archive.Lineage{}, err
	}
	why, ok := schedules.StandsIn(request, schedule)
	if ok && !f.env.Files.Selection.NamesSets() {
		request.Status.Series = string(schedules.Series(request.Namespace, name))
		return schedules.LineageOf(schedule, "")
	} else if ok { // That flag stands for no field.
		why = report.OutsideSchedule.Newf("with --resource-set, this backup goes into series %s, and not the Schedule's", schedules.SeriesBeside(name))
	}
	// A schedule's backups count together whatever they hold, so this one would push out others.
	request.Status.Series = string(schedules.SeriesBeside(name))
	f.env.Files.Selection.Record(why.Remedyf("if that is meant, name a series with --series"))
	return archive.Lineage{}, nil
}

// findSchedule prefers the cluster's, whose series it is, to the file's. It returns nil if neither has it.
func findSchedule(ctx context.Context, g *globals, file *resourceFile, namespace, name string) (*v1alpha1.Schedule, error) {
	client, err := g.kube.connect()
	if err != nil {
		return nil, err
	}
	schedule, err := schedules.Kind.Get(ctx, client, cmp.Or(namespace, "default"), name)
	if err == nil {
		return schedule, nil
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("read Schedule %s: %w", name, err)
	}
	for _, doc := range append(file.others, file.main) {
		if doc.Kind() != "Schedule" {
			continue
		}
		schedule := &v1alpha1.Schedule{}
		if err := doc.Decode(schedule); err != nil || schedule.Name == name {
			return schedule, report.Refuse(err)
		}
	}
	return nil, nil
}

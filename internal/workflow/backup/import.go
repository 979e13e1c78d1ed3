package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"davit.dev/davit/internal/model/scope"

	"davit.dev/davit/internal/input/compat/tarball"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/store/archive"
	"davit.dev/davit/internal/store/repo"
)

// ImportOptions name another tool's archive, and the backup to make of it.
type ImportOptions struct {
	// File is read twice. FileName is what messages call it.
	File     io.ReadSeeker
	FileName string
	Name     string
	// Allow accepts the gaps with these codes.
	Allow  []report.Code
	DryRun bool
}

// Import turns a Velero or Rancher archive into a backup of its objects. It
// reads the whole archive before it touches the repository.
func Import(ctx context.Context, open Opener, options ImportOptions) (*Report, error) {
	once := sync.OnceValues(func() (*repo.Repository, error) { return open(ctx) })
	openOnce := func(context.Context) (*repo.Repository, error) { return once() }
	return untilSound(ctx, func(last bool) (*Report, error) {
		rep := &Report{Report: report.New("backup import", options.Name)}
		rep.DryRun = options.DryRun
		rep.Allow(options.Allow...)
		return rep, importArchive(ctx, openOnce, options, rep, last)
	})
}

func importArchive(ctx context.Context, open Opener, options ImportOptions, rep *Report, acceptDamage bool) error {
	if err := archive.CheckName(options.Name); err != nil {
		return err
	}
	contents, err := options.read(ctx, func(*object.Object) error { return nil })
	if err != nil {
		return err
	}
	label := archive.Label{Name: options.Name, Series: archive.Imported}
	// The backup is as old as its objects, where the archive tells.
	if made := contents.Time; made.Unix() > 0 && made.Before(time.Now()) {
		label.Time = made
	}
	ctx, to, err := openDestination(ctx, open, label, options.DryRun)
	if err != nil {
		return err
	}
	defer to.close()
	if !options.DryRun {
		if contents, err = options.read(ctx, func(o *object.Object) error { return to.addObject(ctx, o) }); err != nil {
			return explainStop(ctx, err)
		}
	}
	describeContents(contents, rep.Report)
	return explainStop(ctx, to.commit(ctx, importedManifest(contents), rep, acceptDamage))
}

func (o ImportOptions) read(ctx context.Context, visit func(*object.Object) error) (*tarball.Contents, error) {
	if _, err := o.File.Seek(0, io.SeekStart); err != nil {
		return nil, report.Refusef("cannot import %s: %w; save it as a file first", o.FileName, err)
	}
	contents, err := tarball.Read(ctx, o.File, tarball.DefaultLimits, visit)
	if err != nil {
		return nil, fmt.Errorf("cannot import %s: %w", o.FileName, err)
	}
	return contents, nil
}

func describeContents(contents *tarball.Contents, rep *report.Report) {
	if slices.ContainsFunc(contents.Keys, func(key object.Key) bool { return key.Is(object.PersistentVolumeClaim) }) {
		rep.Record(report.ImportWithoutData.Newf("this backup holds no volume data: %s's archives have objects only", contents.Tool).
			Remedyf("keep that tool's copy of the volumes"))
	}
	if ignored := contents.Ignored; ignored.Count > 0 {
		rep.Record(report.ImportIgnored.Newf("left out %s outside %s's layout, such as %s", report.Count(ignored.Count, "file"),
			contents.Tool, strings.Join(ignored.First[:min(3, len(ignored.First))], ", ")))
	}
	for _, broken := range contents.Broken.First {
		rep.Record(report.ImportUnreadable.Newf("left out %s", broken).Remedyf("mend that file in the archive, and import it again"))
	}
	if more := contents.Broken.Count - len(contents.Broken.First); more > 0 {
		rep.Record(report.ImportUnreadable.Newf("left out %s more that cannot be read", report.Count(more, "file")))
	}
}

func importedManifest(contents *tarball.Contents) *archive.Manifest {
	m := &archive.Manifest{ImportedFrom: contents.Tool, Resources: contents.Resources}
	// Keys select nothing that the backup lacks, so a restore can never prune by them.
	m.Selection.Keys = contents.Keys
	if len(contents.ControllerReferences) > 0 {
		m.Selection.Sets = []scope.Set{{Name: "imported", ControllerReferences: contents.ControllerReferences}}
	}
	m.Namespaces = archive.NamespacesOf(contents.Keys)
	for _, key := range contents.Keys {
		m.Objects = append(m.Objects, archive.Entry{Key: key, Reason: "in " + contents.Tool + "'s archive"})
	}
	return m
}

package sync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/api/v1alpha1"
	"davit.dev/davit/internal/input/appspec"
	"davit.dev/davit/internal/input/manifest"
	"davit.dev/davit/internal/input/render"
	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
	"davit.dev/davit/internal/objects/rewrite"
	"davit.dev/davit/internal/objects/selection"
	"davit.dev/davit/internal/workflow/sync/change"
	"davit.dev/davit/internal/workflow/sync/declared"
	"davit.dev/davit/internal/workflow/sync/hook"
	"davit.dev/davit/internal/workflow/sync/variant"
)

// A source reads what an app declares, and keeps that up to date with the cluster that a chart looks into.
type source struct {
	client  *cluster.Client
	request *v1alpha1.SyncSpec
	report  *report.Report
	app     *change.Inventory
	spec    appspec.Spec
	stdin   io.Reader

	cluster declared.Cluster
	// set is replaced whole when the chart is rendered again, or the cluster's kinds are read again.
	set declared.Set
	// chart is the source, if that is one. Upgrade says that the app is installed already.
	chart   *render.Chart
	upgrade bool
	// lookedUp has a digest of the values of each Secret that the chart has read.
	lookedUp map[object.Key]string
	// stored are the manifests of an earlier render that the run may write: a deletion's hooks, or a chart's running revision.
	stored []*object.Object
}

func (s *source) name() string {
	if s.spec.Source.Path == StandardInput {
		return "standard input"
	}
	return s.spec.Source.Path
}

// mask takes out of a text what a chart has made of Secrets. A template can put that
// anywhere: into another kind's field, or into the message with which it fails.
func (s *source) mask(text string) string { return s.chart.MaskStored(text, s.stored) }

func (s *source) refuse(err error) error { return report.Refuse(change.MaskError(err, s.mask)) }

// load reads the manifests, the cluster's kinds and the inventory, side by side.
func (s *source) load(ctx context.Context) error {
	if err := checkNames(s.spec.Name, s.spec.Namespace, s.app.Store.Namespace()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	discover := sync.OnceValue(func() error {
		served, err := s.client.Discover(ctx)
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.Go(func() error { return s.readLibrary(ctx, served) })
		group.Go(func() error { return s.app.Read(ctx, served) })
		return group.Wait()
	})
	go func() { _ = discover() }()

	var all declared.List
	result, err := s.read(ctx, discover)
	if err == nil {
		s.chart = result.Chart
		s.report.Record(result.Findings...)
		all, err = declared.Parse(result.Documents, s.spec)
	}
	if err != nil {
		cancel()
		_ = discover()
		return s.refuse(err)
	}
	if err := discover(); err != nil {
		return err
	}
	s.set, err = s.declare(ctx, all, result.HasSecrets)
	s.lookedUp = valueDigests(result.LookedUp)
	return err
}

// readLibrary does without the cluster's Relations and Platforms, quietly, where the user may not list them.
func (s *source) readLibrary(ctx context.Context, served *object.Catalog) error {
	library := selection.InCluster(s.client, served)
	relations, ofRelations, err := selection.ClusterRelations(ctx, library)
	if err != nil {
		return err
	}
	platforms, ofPlatforms, err := selection.ClusterPlatforms(ctx, library)
	s.report.Record(append(ofRelations.With(report.RelationIgnored), ofPlatforms.With(report.PlatformIgnored)...)...)
	s.cluster = declared.Cluster{Served: served, Relations: relations, Platforms: platforms}
	return err
}

func (s *source) read(ctx context.Context, discover func() error) (*render.Result, error) {
	switch from := s.spec.Source; {
	case from.Path != StandardInput:
	case render.HasValues(from.Helm):
		return nil, errors.New("standard input is not a Helm chart, so it takes no values; name the chart's folder")
	case from.Recursive:
		return nil, report.Errorf("standard input has no subfolders; leave out %s", report.Setting("recursive"))
	default:
		docs, err := manifest.Read(s.name(), s.stdin)
		return &render.Result{Documents: docs}, err
	}
	return render.App(ctx, s.spec, func() (render.Cluster, error) {
		if err := discover(); err != nil {
			return render.Cluster{}, err
		}
		s.upgrade = hook.IsInstalled(s.app.App)
		identity, err := s.client.Identify(ctx)
		return render.Cluster{
			Version: identity.Version, APIVersions: apiVersions(s.cluster.Served), HasRelease: s.upgrade,
			Lookup: func(ctx context.Context, q render.Query) render.Answer {
				return lookUp(ctx, s.client, s.cluster.Served, q)
			},
		}, err
	})
}

// declare makes a set of parsed documents.
func (s *source) declare(ctx context.Context, all declared.List, sensitive bool) (declared.Set, error) {
	set, findings, err := declared.Place(all, s.spec, s.chart != nil, s.cluster)
	s.report.Record(findings...)
	if err == nil && (s.request.Wait || len(set.Hooks) > 0) {
		err = hook.KeepJobsReadable(set.All())
	}
	if err == nil && s.spec.Rollout != nil {
		set.Manifests, err = variant.Maker{Rollout: s.spec.Rollout, Relations: set.Relations}.Primary(set.Manifests)
	}
	if err != nil {
		return set, s.refuse(err)
	}
	s.app.Follow(set.Platforms)
	for _, m := range set.All() {
		s.report.AllowAnnotated(m.Object)
	}
	if set.Sensitive = sensitive; !s.createsNamespace(ctx, set) {
		return set, nil
	}
	namespace, err := object.From(metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: object.Namespace.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: s.spec.Namespace},
	})
	set.Manifests = append(set.Manifests, &declared.Manifest{Object: namespace})
	return set, err
}

// createsNamespace reports whether the app's namespace is one of its objects, though no manifest says so.
func (s *source) createsNamespace(ctx context.Context, set declared.Set) bool {
	key := object.NamespaceKey(s.spec.Namespace)
	if !s.spec.CreateNamespace || key.Name == "" || set.Declares(key) {
		return false
	}
	if _, created := s.app.Entries[key]; created {
		return true
	}
	_, err := cluster.Namespaces.Get(ctx, s.client, "", key.Name)
	return apierrors.IsNotFound(err) // Otherwise it exists, or the user may not ask; an apply tells which.
}

// render renders the chart once more. It also returns the Secrets that were looked up.
func (s *source) render(ctx context.Context) (declared.Set, []*object.Object, error) {
	result, err := s.chart.Render(ctx, s.upgrade)
	if err != nil {
		return declared.Set{}, nil, report.Refuse(err)
	}
	all, err := declared.Parse(result.Documents, s.spec)
	if err != nil {
		return declared.Set{}, nil, s.refuse(err)
	}
	set, err := s.declare(ctx, all, result.HasSecrets)
	return set, result.LookedUp, err
}

func (s *source) reload(ctx context.Context) error {
	set, lookedUp, err := s.render(ctx)
	if err == nil {
		s.set, s.lookedUp = set, valueDigests(lookedUp)
	}
	return err
}

// decideUpgrade finds out whether this is an installation, which an adoption is not. A chart is
// rendered again if that was guessed wrongly, or if what it looked up is outdated.
func (s *source) decideUpgrade(ctx context.Context, outdated bool) error {
	upgrade := hook.IsInstalled(s.app.App)
	if !upgrade && (s.chart != nil || len(s.set.Hooks) > 0) {
		for key, found := range s.client.GetMetadataByKeys(ctx, s.set.Future, s.set.Manifests.Keys()) {
			upgrade = upgrade || found.Object != nil && !declared.IsShared(key) && !rewrite.IsDefaultAccount(key)
		}
	}
	outdated = outdated || upgrade != s.upgrade
	if s.upgrade = upgrade; s.chart == nil || !outdated {
		return nil
	}
	return s.reload(ctx)
}

// renewLookups renders the chart again if one of its own Secrets has changed since
// it was looked up, as during a hook. Otherwise the old value would be put back.
func (s *source) renewLookups(ctx context.Context) error {
	keys := s.set.Manifests.Keys()
	read := slices.DeleteFunc(slices.Clone(keys), func(key object.Key) bool { return s.lookedUp[key] == "" })
	var stale []object.Key
	for key, found := range s.client.GetByKeys(ctx, s.set.Future, read) {
		if found.Err != nil {
			return change.Failure("read "+key.Short(), found.Err)
		}
		if found.Object != nil && valueDigest(found.Object) != s.lookedUp[key] {
			stale = append(stale, key)
		}
	}
	if len(stale) == 0 {
		return nil
	}
	if err := s.reload(ctx); err != nil {
		return err
	}
	// The checks before the first change were of these very objects.
	if !slices.Equal(keys, s.set.Manifests.Keys()) {
		return fmt.Errorf("%s changed during the sync, and with that the chart's objects; run the command again", declared.Names(stale, 3))
	}
	return nil
}

// noteWrites keeps renewLookups from taking the run's own writes for someone else's.
func (s *source) noteWrites(c *change.Change) {
	for _, step := range c.Steps {
		if s.lookedUp[step.Key] != "" && step.Applied != nil {
			s.lookedUp[step.Key] = valueDigest(step.Applied)
		}
	}
}

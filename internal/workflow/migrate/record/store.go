package record

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/kube/lease"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

const recordKey = "record.json"

// A Store keeps the record in a ConfigMap of the source cluster, so that the app
// can be started there again whatever has become of the destination.
type Store struct {
	client          *cluster.Client
	namespace, name string

	mu sync.Mutex
	// record is read freely by the command's own goroutine, except for the
	// volumes' progress, and changed only through Edit and Update.
	record *Record
	stored *corev1.ConfigMap // nil if there is none yet
	lease  *lease.Hold       // once acquire has been called
	me     *Runner           // once Hold has been called
}

// NewStore returns the store of one migration. Call Load or LoadIdle first, and Close at the end.
func NewStore(client *cluster.Client, namespace, name string) *Store {
	return &Store{client: client, namespace: namespace, name: name}
}

// Record returns the record, which is a new one unless it Exists.
func (s *Store) Record() *Record { return s.record }

// Exists reports whether the record has been stored.
func (s *Store) Exists() bool { return s.stored != nil }

// Namespace is where the record is kept.
func (s *Store) Namespace() string { return s.namespace }

func (s *Store) describe() string {
	return fmt.Sprintf("the migration's record, ConfigMap %s/%s in %s", s.namespace, s.configMapName(), s.client.Name())
}

func (s *Store) configMapName() string { return "migration-" + s.name }

// Load reads the record.
func (s *Store) Load(ctx context.Context) error {
	stored, err := cluster.ConfigMaps.Get(ctx, s.client, s.namespace, s.configMapName())
	switch {
	case apierrors.IsNotFound(err):
		s.stored, s.record = nil, &Record{Version: currentVersion, ID: rand.Text(), Phase: Planned}
		return nil
	case apierrors.IsForbidden(err):
		return report.Refusef("read %s: %w; choose a namespace of your own with --record-namespace", s.describe(), err)
	case err != nil:
		return fmt.Errorf("read %s: %w", s.describe(), err)
	}
	if s.record, err = Of(stored); err != nil {
		return report.Refusef("read %s: %w", s.describe(), err)
	}
	s.stored = stored
	return nil
}

// Edit changes the record, which the next write will store.
func (s *Store) Edit(change func(*Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.record)
}

// Update changes the record and stores it, even if ctx has ended.
func (s *Store) Update(ctx context.Context, change func(*Record)) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.record)
	s.record.Updated = time.Now().UTC()
	text, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	if s.stored == nil {
		err = s.create(ctx, string(text))
	} else {
		err = s.replace(ctx, string(text))
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errTakenOver
	} else if err != nil {
		return fmt.Errorf("write %s: %w", s.describe(), err)
	}
	return nil
}

// SetPhase stores a phase, before the work that it names begins.
func (s *Store) SetPhase(ctx context.Context, phase Phase) error {
	return s.Update(ctx, func(r *Record) { r.Phase = phase })
}

func (s *Store) create(ctx context.Context, text string) error {
	configMap := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: s.configMapName(), Labels: map[string]string{NameLabel: s.name, object.InventoryLabel: "true"},
		},
		Data: map[string]string{recordKey: text},
	}
	stored, err := cluster.ConfigMaps.Create(ctx, s.client, s.namespace, configMap, cluster.WriteOptions{})
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w; choose a namespace of your own with --record-namespace", err)
	}
	s.stored = stored
	return err
}

func (s *Store) replace(ctx context.Context, text string) error {
	next := s.stored.DeepCopy()
	next.Data = map[string]string{recordKey: text}
	stored, err := cluster.ConfigMaps.Update(ctx, s.client, s.namespace, next.Name, next)
	if apierrors.IsConflict(err) && s.me != nil {
		// The answer to an earlier write may have been lost, or a label added.
		current, getErr := cluster.ConfigMaps.Get(ctx, s.client, s.namespace, next.Name)
		if getErr != nil {
			return getErr
		}
		if r, _ := Of(current); r != nil && r.Runner != nil && r.Runner.ID == s.me.ID {
			current.Data = next.Data
			stored, err = cluster.ConfigMaps.Update(ctx, s.client, s.namespace, next.Name, current)
		}
	}
	if err == nil {
		s.stored = stored
	}
	return err
}

// ErrMissing is wrapped by the refusal of a migration that has not begun.
var ErrMissing = errors.New("no migration")

// Missing returns the error for a record that does not exist.
func (s *Store) Missing() error {
	return fmt.Errorf("%s has %w %s in namespace %s: check --from-context, or begin with `davit migrate plan %[3]s -n NAMESPACE`",
		s.client.Name(), ErrMissing, s.name, s.namespace)
}

// Of returns the record that a ConfigMap holds.
func Of(configMap *corev1.ConfigMap) (*Record, error) { return parse(configMap.Data[recordKey]) }

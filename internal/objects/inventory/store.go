package inventory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"davit.dev/davit/internal/kube/cluster"
	"davit.dev/davit/internal/model/object"
	"davit.dev/davit/internal/model/report"
)

const (
	// formatVersion is the latest. It adds hooks to the first.
	formatVersion = 2

	secretType = object.Prefix + "inventory"
	appLabel   = object.Prefix + "app"
	// The values of object.InventoryLabel.
	headLabel, partLabel = "app", "app-part"
	// The keys in a Secret's data.
	headKey, contentKey = "app.json", "content.zst"
)

// head is an app's head Secret. Its content holds the entries unless Parts does.
type head struct {
	Version int `json:"version"`
	Summary
	Parts       []string `json:"parts,omitempty"`
	Revision    []string `json:"revision,omitempty"`
	DeleteHooks []string `json:"deleteHooks,omitempty"`
	Owed        Owed     `json:"owed,omitzero"`

	meta    metav1.ObjectMeta
	content []byte
}

// Store is the inventories in one namespace.
type Store struct {
	client    *cluster.Client
	namespace string
}

// NewStore returns the store in a namespace, which need not exist yet.
func NewStore(client *cluster.Client, namespace string) *Store {
	return &Store{client: client, namespace: cmp.Or(namespace, DefaultNamespace)}
}

// Namespace is where the store keeps its records.
func (s *Store) Namespace() string { return s.namespace }

func headName(app string) string { return "davit-app." + ID(app) }

// failure names the step, and the remedy when it is a lack of rights.
func (s *Store) failure(step, app string, err error) error {
	err = fmt.Errorf("%s of app %q in namespace %s: %w", step, app, s.namespace, err)
	if apierrors.IsForbidden(err) {
		return report.Refusef("%w; with --inventory-namespace, name one in which you may manage Secrets and Leases", err)
	}
	return err
}

// Load reads an app's record. One that has none yet is returned empty.
func (s *Store) Load(ctx context.Context, name string) (*App, error) {
	var previous *head
	for {
		h, err := s.readHead(ctx, name)
		if err != nil {
			return nil, err
		}
		if h == nil {
			return &App{Summary: Summary{Name: name}, Entries: map[object.Key]Entry{}}, nil
		}
		app, err := s.open(ctx, h)
		// A sync may have replaced the parts since the head was read.
		if !errors.Is(err, errPartMissing) || previous != nil && previous.meta.ResourceVersion == h.meta.ResourceVersion {
			return app, err
		}
		previous = h
	}
}

// IsCurrent reports whether nobody has written the app's record since it was loaded.
func (s *Store) IsCurrent(ctx context.Context, app *App) (bool, error) {
	h, err := s.readHead(ctx, app.Name)
	if err != nil || h == nil || app.stored == nil {
		return h == nil && app.stored == nil, err
	}
	return h.meta.ResourceVersion == app.stored.meta.ResourceVersion, nil
}

func (s *Store) readHead(ctx context.Context, name string) (*head, error) {
	secret, err := cluster.Secrets.Get(ctx, s.client, s.namespace, headName(name))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, s.failure("read the inventory", name, err)
	}
	return parseHead(secret)
}

func parseHead(secret *corev1.Secret) (*head, error) {
	var format struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(secret.Data[headKey], &format) == nil && format.Version > formatVersion {
		return nil, report.Refusef("inventory %s/%s has version %d, and this davit reads up to %d; upgrade davit",
			secret.Namespace, secret.Name, format.Version, formatVersion)
	}
	h := &head{meta: secret.ObjectMeta, content: secret.Data[contentKey]}
	if json.Unmarshal(secret.Data[headKey], h) != nil || h.Version < 1 || headName(h.Name) != secret.Name {
		return nil, h.damaged(errors.New("its " + headKey + " cannot be read"))
	}
	return h, nil
}

func (h *head) damaged(cause error) error {
	return report.Refusef("inventory %s/%s is damaged: %w; restore it from a backup, or delete that Secret and sync with %s",
		h.meta.Namespace, h.meta.Name, cause, report.Setting("adopt"))
}

func (s *Store) open(ctx context.Context, h *head) (*App, error) {
	content := h.content
	if len(h.Parts) > 0 {
		var err error
		if content, err = s.readParts(ctx, h, h.Parts); err != nil {
			return nil, err
		}
	}
	var entries []Entry
	if err := unpack(content, &entries); err != nil {
		return nil, h.damaged(err)
	}
	app := &App{Summary: h.Summary, Entries: make(map[object.Key]Entry, len(entries)), Owed: h.Owed, stored: h, revision: h.Revision, deleteHooks: h.DeleteHooks}
	for _, entry := range entries {
		app.Entries[entry.Key] = entry
	}
	return app, nil
}

// version is the oldest that can hold the record. Only one with hooks is closed
// to a davit that knows none, which would prune their objects.
func (a *App) version() int {
	for _, entry := range a.Entries {
		if entry.Role == Hook {
			return formatVersion
		}
	}
	if len(a.deleteHooks)+len(a.Owed.Hooks) > 0 {
		return formatVersion
	}
	return 1
}

// Save writes an app's record. The caller holds the app's lock.
func (s *Store) Save(ctx context.Context, app *App) error {
	app.Objects, app.Changed = len(app.Entries), time.Now().UTC().Truncate(time.Second)
	h := &head{Version: app.version(), Summary: app.Summary, Revision: app.revision, DeleteHooks: app.deleteHooks, Owed: app.Owed}
	content, err := pack(app.Sorted())
	if err == nil && len(content) > partSize {
		h.Parts, err = s.writeParts(ctx, app, content)
	} else {
		h.content = content
	}
	if err == nil {
		err = s.writeHead(ctx, h, app.stored)
	}
	if err != nil {
		return s.failure("write the inventory", app.Name, err)
	}
	app.stored = h
	// Parts that stay behind harm nobody, and the next Save tries again.
	_ = s.removeParts(ctx, app.Name, slices.Concat(h.Parts, h.Revision, h.DeleteHooks))
	return nil
}

func (s *Store) writeHead(ctx context.Context, h, previous *head) error {
	encoded, err := json.Marshal(h)
	if err != nil {
		return err
	}
	secret := newSecret(headName(h.Name), headLabel, h.Name, map[string][]byte{headKey: encoded, contentKey: h.content})
	if previous == nil {
		secret, err = cluster.Secrets.Create(ctx, s.client, s.namespace, secret, cluster.WriteOptions{})
	} else {
		secret.ObjectMeta = previous.meta
		secret, err = cluster.Secrets.Update(ctx, s.client, s.namespace, secret.Name, secret)
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return errors.New("something else has changed it meanwhile; run the command again")
	}
	if err == nil {
		h.meta = secret.ObjectMeta
	}
	return err
}

func newSecret(name, role, app string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{object.InventoryLabel: role, appLabel: ID(app)}},
		Type:       secretType,
		Data:       data,
	}
}

// Delete removes an app's record. The caller holds the app's lock.
func (s *Store) Delete(ctx context.Context, app *App) error {
	err := cluster.Secrets.Delete(ctx, s.client, s.namespace, headName(app.Name), cluster.DeleteOptions{UID: app.stored.meta.UID})
	if err == nil {
		err = s.removeParts(ctx, app.Name, nil)
	}
	if err != nil {
		return s.failure("delete the inventory", app.Name, err)
	}
	return nil
}

func (s *Store) heads(ctx context.Context, namespace string) ([]*corev1.Secret, error) {
	return cluster.Secrets.List(ctx, s.client, cluster.ListOptions{
		Namespace: namespace, LabelSelector: object.InventoryLabel + "=" + headLabel, PageSize: 50,
	})
}

// List returns the store's apps by name, and an error for each that cannot be read.
func (s *Store) List(ctx context.Context) (apps []Summary, unreadable []error, err error) {
	secrets, err := s.heads(ctx, s.namespace)
	if err != nil {
		return nil, nil, fmt.Errorf("list the apps in namespace %s: %w; check --inventory-namespace", s.namespace, err)
	}
	for _, secret := range secrets {
		if h, err := parseHead(secret); err != nil {
			unreadable = append(unreadable, err)
		} else {
			apps = append(apps, h.Summary)
		}
	}
	slices.SortFunc(apps, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return apps, unreadable, nil
}

// Claim is another app's entry.
type Claim struct {
	// App is its name, after its inventory's namespace if that is another.
	App string
	Entry
}

// Claims are other apps' entries, by key.
type Claims map[object.Key][]Claim

// On returns the claims to one object, as opposed to an earlier one of its name.
func (c Claims) On(key object.Key, uid types.UID) []Claim {
	return slices.DeleteFunc(slices.Clone(c[key]), func(claim Claim) bool { return claim.UID != uid })
}

// OtherClaims reads the entries of every app but one: in all namespaces if the
// user may, else in the store's. An inventory that cannot be read is an error
// in the store's namespace. Elsewhere it is only returned in unreadable, so
// that one team cannot stop another.
func (s *Store) OtherClaims(ctx context.Context, except string) (claims Claims, unreadable []error, err error) {
	secrets, err := s.heads(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		secrets, err = s.heads(ctx, s.namespace)
	}
	if err != nil {
		return nil, nil, s.failure("list the inventories beside that", except, err)
	}
	claims = Claims{}
	for _, secret := range secrets {
		here := secret.Namespace == s.namespace
		if here && secret.Name == headName(except) {
			continue
		}
		app, err := NewStore(s.client, secret.Namespace).openListed(ctx, secret)
		if err != nil && here {
			return nil, nil, err
		}
		if err != nil {
			unreadable = append(unreadable, err)
			continue
		}
		if !here {
			app.Name = secret.Namespace + "/" + app.Name
		}
		for key, entry := range app.Entries {
			claims[key] = append(claims[key], Claim{App: app.Name, Entry: entry})
		}
	}
	return claims, unreadable, nil
}

func (s *Store) openListed(ctx context.Context, secret *corev1.Secret) (*App, error) {
	h, err := parseHead(secret)
	if err != nil {
		return nil, err
	}
	app, err := s.open(ctx, h)
	if errors.Is(err, errPartMissing) {
		return s.Load(ctx, h.Name)
	}
	return app, err
}

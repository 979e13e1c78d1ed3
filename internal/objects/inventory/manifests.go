package inventory

import (
	"context"
	"encoding/json"
	"slices"

	"davit.dev/davit/internal/model/object"
)

// SetRevision stores the manifests that are now running, for a later baseline
// or rollback. It takes effect with the next Save. Nil forgets the revision.
func (s *Store) SetRevision(ctx context.Context, app *App, manifests []*object.Object) error {
	if manifests == nil {
		app.revision = nil
		return nil
	}
	names, err := s.writeManifests(ctx, app, manifests)
	if err != nil {
		return s.failure("record the running revision", app.Name, err)
	}
	app.revision = names
	return nil
}

// Revision reads what SetRevision stored, for an app that HasRevision.
func (s *Store) Revision(ctx context.Context, app *App) ([]*object.Object, error) {
	return s.readManifests(ctx, app, app.revision)
}

// SetDeleteHooks stores the hooks of the app's deletion, which is given no
// manifests. It takes effect with the next Save.
func (s *Store) SetDeleteHooks(ctx context.Context, app *App, hooks []*object.Object) error {
	if len(hooks) == 0 {
		app.deleteHooks = nil
		return nil
	}
	names, err := s.writeManifests(ctx, app, hooks)
	if err != nil {
		return s.failure("record the hooks", app.Name, err)
	}
	app.deleteHooks = names
	return nil
}

// DeleteHooks reads what SetDeleteHooks stored.
func (s *Store) DeleteHooks(ctx context.Context, app *App) ([]*object.Object, error) {
	if len(app.deleteHooks) == 0 {
		return nil, nil
	}
	return s.readManifests(ctx, app, app.deleteHooks)
}

// HasDeleteHooks reports whether exactly these hooks are on record.
func (a *App) HasDeleteHooks(hooks []*object.Object) bool {
	if len(hooks) == 0 {
		return len(a.deleteHooks) == 0
	}
	content, err := packManifests(hooks)
	var names []string
	for part := range slices.Chunk(content, partSize) {
		names = append(names, partName(a.Name, part))
	}
	return err == nil && slices.Equal(names, a.deleteHooks)
}

func packManifests(manifests []*object.Object) ([]byte, error) {
	raw := make([]json.RawMessage, len(manifests))
	for i, o := range manifests {
		raw[i] = o.Raw
	}
	return pack(raw)
}

func (s *Store) writeManifests(ctx context.Context, app *App, manifests []*object.Object) ([]string, error) {
	content, err := packManifests(manifests)
	if err != nil {
		return nil, err
	}
	return s.writeParts(ctx, app, content)
}

func (s *Store) readManifests(ctx context.Context, app *App, parts []string) ([]*object.Object, error) {
	content, err := s.readParts(ctx, app.stored, parts)
	if err != nil {
		return nil, err
	}
	var raw []json.RawMessage
	if err := unpack(content, &raw); err != nil {
		return nil, app.stored.damaged(err)
	}
	manifests := make([]*object.Object, len(raw))
	for i := range raw {
		if manifests[i], err = object.Parse(raw[i]); err != nil {
			return nil, app.stored.damaged(err)
		}
	}
	return manifests, nil
}

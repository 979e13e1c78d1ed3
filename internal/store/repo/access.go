package repo

import (
	"context"
	"errors"
	"fmt"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/crypt"
)

// Access lets another process read and write a repository without its password.
// Its JSON holds the master key and the store's credentials in the clear: send
// it over a private stream, and never log or store it.
type Access struct {
	Store  backend.Shared `json:"store"`
	Key    *crypt.Key     `json:"key"`
	Config Config         `json:"config"`
}

// Access delegates the repository. Hold a lock for as long as the receiver works,
// and call LoadIndex once it has flushed. For a folder, the error matches
// backend.ErrNotShareable.
func (r *Repository) Access(ctx context.Context) (Access, error) {
	shared, err := r.store.Share(ctx)
	if err != nil {
		return Access{}, err
	}
	return Access{Store: shared, Key: r.key, Config: r.config}, nil
}

// OpenAccess opens a delegated repository. It takes no lock, and its writers can
// flush but not commit: both are the delegating process's job.
func OpenAccess(ctx context.Context, access Access) (*Repository, error) {
	if access.Key == nil {
		return nil, errors.New("the access to the repository holds no key")
	}
	store, err := access.Store.Open()
	if err != nil {
		return nil, err
	}
	sealed, err := loadSealedConfig(ctx, store)
	if err != nil {
		return nil, err
	}
	// From another network, the same address may well be another store.
	r, err := openWithKey(store, access.Key, sealed)
	if err != nil || r.config != access.Config {
		return nil, fmt.Errorf("from here, %s leads to another repository", store.Location())
	}
	r.delegated = true
	return r, nil
}

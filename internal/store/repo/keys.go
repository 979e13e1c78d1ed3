package repo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/crypt"
)

// KDF is the cost of turning a password into a key.
type KDF = crypt.KDF

var (
	// PasswordKDF suits a password that a person chose. It takes 32 MiB.
	PasswordKDF = KDF{N: 1 << 15, R: 8, P: 3}
	// CheapKDF is for generated keys, which cannot be guessed at any speed, and for tests.
	CheapKDF = KDF{N: 1 << 7, R: 8, P: 1}
)

const saltSize = 64

// keyFile holds the master key, sealed with a key derived from one password.
type keyFile struct {
	Created  time.Time `json:"created"`
	Username string    `json:"username"`
	Hostname string    `json:"hostname"`
	Function string    `json:"kdf"`
	KDF
	Salt []byte `json:"salt"`
	Data []byte `json:"data"`
}

func (r *Repository) addKey(ctx context.Context, password string, kdf KDF) (backend.File, error) {
	if password = CleanPassword(password); password == "" {
		return backend.File{}, errors.New("the password is empty")
	}
	salt := crypt.Random(saltSize)
	derived, err := kdf.Derive(password, salt)
	if err != nil {
		return backend.File{}, err
	}
	master, err := json.Marshal(r.key)
	if err != nil {
		return backend.File{}, err
	}
	data, err := json.Marshal(keyFile{
		Created: time.Now().UTC(), Username: self().Username, Hostname: self().Hostname,
		Function: "scrypt", KDF: kdf, Salt: salt, Data: derived.Seal(nil, master),
	})
	if err != nil {
		return backend.File{}, err
	}
	f := fileOf(backend.Key, Hash(data))
	return f, r.save(ctx, f, data)
}

type unlockedKey struct {
	file   backend.File
	master *crypt.Key
}

// unlockKeys yields the key files that a spelling of password opens, and an
// error for each one that cannot be read.
func unlockKeys(ctx context.Context, store backend.Backend, password string) iter.Seq2[unlockedKey, error] {
	return func(yield func(unlockedKey, error) bool) {
		entries, err := store.List(ctx, backend.Key)
		if err == nil && len(entries) == 0 {
			err = errors.New("it has no key file; put back the keys folder from a copy")
		}
		if err != nil {
			yield(unlockedKey{}, err)
			return
		}
		slices.SortFunc(entries, func(a, b backend.Entry) int { return b.ModTime.Compare(a.ModTime) })
		settled := map[string]bool{}
		for _, spelling := range spellings(password) {
			for _, entry := range entries {
				if _, err := ParseID(entry.Name); err != nil || settled[entry.Name] {
					continue
				}
				f := backend.File{Kind: backend.Key, Name: entry.Name}
				master, err := unlockKey(ctx, store, f, spelling)
				if errors.Is(err, crypt.ErrUnauthentic) || errors.Is(err, fs.ErrNotExist) {
					continue
				}
				if settled[entry.Name] = true; !yield(unlockedKey{f, master}, err) {
					return
				}
			}
		}
	}
}

func unlockKey(ctx context.Context, store backend.Backend, f backend.File, password string) (*crypt.Key, error) {
	data, err := loadVerified(ctx, store, f)
	if err != nil {
		return nil, err
	}
	var stored keyFile
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, Damage{f, err}
	}
	if stored.Function != "scrypt" {
		return nil, Damage{f, fmt.Errorf("unknown key derivation %q", stored.Function)}
	}
	derived, err := stored.Derive(password, stored.Salt)
	if err != nil {
		return nil, Damage{f, err}
	}
	plain, err := derived.Open(stored.Data)
	if err != nil {
		return nil, err
	}
	master := new(crypt.Key)
	if err := json.Unmarshal(plain, master); err != nil {
		return nil, Damage{f, err}
	}
	return master, nil
}

// ChangePassword adds a key for next and, once that is seen to work, removes
// every key that current opens. It returns how many keys with other passwords
// remain. The master key stays the same.
func (r *Repository) ChangePassword(ctx context.Context, current, next string, kdf KDF) (others int, err error) {
	ctx, unlock, err := r.Lock(ctx, Shared)
	if err != nil {
		return 0, err
	}
	defer unlock()
	var old []backend.File
	for key, err := range unlockKeys(ctx, r.store, current) {
		if err == nil {
			old = append(old, key.file)
		} else if !errors.Is(err, ErrDamaged) {
			return 0, err
		}
	}
	if len(old) == 0 {
		return 0, fmt.Errorf("%w for the repository at %s", ErrWrongPassword, r.Location())
	}
	added, err := r.addKey(ctx, next, kdf)
	if err == nil {
		_, err = unlockKey(ctx, r.store, added, CleanPassword(next))
	}
	if err != nil {
		return 0, fmt.Errorf("%w; the old password still works", err)
	}
	for _, f := range old {
		if err := r.remove(ctx, f); err != nil {
			return 0, fmt.Errorf("%w; the new password works, but so does the old one until that file is deleted", err)
		}
	}
	keys, err := r.list(ctx, backend.Key)
	return len(keys) - 1, err
}

package repo_test

import (
	"errors"
	"path/filepath"
	"testing"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/store/repo/repotest"
)

func TestAPasswordIsTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	forms := []string{"two words", "two words\n", "two words\r", "two words\r\n", "\ufefftwo words\r\n", " two words "}
	for _, first := range forms {
		store := backend.Local(t.TempDir())
		must(repo.Init(t.Context(), store, first, repo.CheapKDF))
		for _, second := range forms {
			if _, err := repo.Open(t.Context(), store, second); err != nil {
				t.Errorf("made with %q, opened with %q: %v", first, second, err)
			}
		}
		_, err := repo.Open(t.Context(), store, "twowords")
		wantError(t, err, repo.ErrWrongPassword)
	}
}

func TestAKeyThatWasSealedWithALineEndOpens(t *testing.T) {
	t.Parallel()
	store := backend.Local(filepath.Join(t.TempDir(), "repo"))
	create := repotest.ResticCommand(t, store.Location(), "init")
	create.Env = append(create.Env, "RESTIC_PASSWORD=secret\r")
	must(create.Output())
	must(repo.Open(t.Context(), store, "secret"))
}

func TestADamagedOnlyKeyIsNoWrongPassword(t *testing.T) {
	t.Parallel()
	store := storeOf(repotest.New(t))
	repotest.FlipByte(t, stored(t, store, backend.Key)[0], 10)
	_, err := repo.Open(t.Context(), store, repotest.Password)
	if wantError(t, err, repo.ErrDamaged); errors.Is(err, repo.ErrWrongPassword) {
		t.Error(err)
	}
}

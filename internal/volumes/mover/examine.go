package mover

import (
	"context"
	"fmt"
	"os/exec"

	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/session"
)

// TryRsync has a mover run the rsync of its image.
func TryRsync(ctx context.Context, mover session.Dialer) error {
	_, err := opTryRsync.Run(ctx, mover, session.None{}, session.Exchange{})
	return err
}

func tryRsync(ctx context.Context, _ *session.Peer, none session.None) (session.None, error) {
	program, err := findRsync()
	if err != nil {
		return none, err
	}
	if err := exec.CommandContext(ctx, program, "--version").Run(); err != nil {
		return none, fmt.Errorf("the mover image's rsync does not run (%w): use the image that `make image` builds", err)
	}
	return none, nil
}

// TryRepository trusts a mover with a repository, and has it open that as it would for a backup.
func TryRepository(ctx context.Context, mover session.Dialer, r *repo.Repository) error {
	access, err := r.Access(ctx)
	if err == nil {
		_, err = opTryRepository.Run(ctx, mover, access, session.Exchange{})
	}
	return err
}

func tryRepository(ctx context.Context, _ *session.Peer, access repo.Access) (session.None, error) {
	_, err := openRepository(ctx, access)
	return session.None{}, err
}

// Ping proves that a mover can be reached, and is of this release.
func Ping(ctx context.Context, mover session.Dialer) error {
	_, err := opClock.Run(ctx, mover, session.None{}, session.Exchange{})
	return err
}

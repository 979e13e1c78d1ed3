//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"davit.dev/davit/internal/store/backend"
	"davit.dev/davit/internal/store/repo"
	"davit.dev/davit/internal/volumes/mover"
	"davit.dev/davit/internal/volumes/session"
)

const keyHolderArg = "hold-key"

// holdKey plays davit's side of one volume's backup or restore, against a real
// `davit mover` on a pipe in place of an exec stream. It prints the peak memory
// of the mover and of itself, in MiB.
//
//	hold-key backup|restore|compare DAVIT REPOSITORY VOLUME
func holdKey(args []string) error {
	ctx := context.Background()
	h := &keyHolder{davit: args[1], volume: mover.Volume{Path: args[3]}}
	var err error
	if h.repo, err = repo.Open(ctx, backend.Local(args[2]), password); err != nil {
		return err
	}
	verbs := map[string]func(context.Context) (mover.Result, error){"backup": h.backup, "restore": h.restore, "compare": h.compare}
	result, err := verbs[args[0]](ctx)
	if err != nil {
		return err
	}
	if gaps := result.Failures.Count + result.Ownership.Count + result.Gaps.Count; gaps > 0 {
		return fmt.Errorf("the %s has gaps: %+v", args[0], result)
	}
	own, err := peakMiB(os.Getpid())
	fmt.Println(h.moverPeak, own)
	return err
}

type keyHolder struct {
	davit     string
	repo      *repo.Repository
	volume    mover.Volume
	moverPeak float64
}

// latest returns the volume's root in the newest snapshot, or a zero node.
func (h *keyHolder) latest(ctx context.Context) (repo.Node, error) {
	snapshots, _, err := h.repo.Snapshots(ctx)
	if err != nil || len(snapshots) == 0 {
		return repo.Node{}, err
	}
	top, err := h.repo.LoadTree(ctx, snapshots[len(snapshots)-1].Tree)
	if err != nil {
		return repo.Node{}, err
	}
	return top[0], nil
}

func (h *keyHolder) backup(ctx context.Context) (result mover.Result, err error) {
	w, err := h.repo.NewWriter(ctx)
	if err != nil {
		return result, err
	}
	defer w.Close()
	previous, err := h.latest(ctx)
	if err != nil {
		return result, err
	}
	result, err = mover.Backup(ctx, session.Command(h.runMover), mover.BackupJob{Volume: h.volume, Name: "data", Previous: previous.Subtree, Repo: h.repo, Writer: w})
	if err != nil {
		return result, err
	}
	result.Root.Name = "data"
	top, err := w.SaveTree(ctx, repo.Tree{result.Root})
	if err != nil {
		return result, err
	}
	return result, w.Commit(ctx, &repo.Snapshot{Tree: top})
}

func (h *keyHolder) restore(ctx context.Context) (mover.Result, error) {
	ctx, unlock, err := h.repo.Lock(ctx, repo.ReadOnly)
	if err != nil {
		return mover.Result{}, err
	}
	defer unlock()
	root, err := h.latest(ctx)
	if err := errors.Join(err, os.Mkdir(h.volume.Path, 0o755)); err != nil {
		return mover.Result{}, err
	}
	return mover.Restore(ctx, session.Command(h.runMover), mover.RestoreJob{Volume: h.volume, Root: root, Repo: h.repo})
}

func (h *keyHolder) compare(ctx context.Context) (mover.Result, error) {
	root, err := h.latest(ctx)
	if err != nil {
		return mover.Result{}, err
	}
	difference, err := mover.Compare(ctx, session.Command(h.runMover), mover.RestoreJob{Volume: h.volume, Root: root, Repo: h.repo})
	if difference != "" {
		err = errors.New("the backup differs from the volume: " + difference)
	}
	return mover.Result{}, err
}

// runMover reads the mover's peak just before it closes the input, for which the mover waits.
func (h *keyHolder) runMover(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	cmd := exec.CommandContext(ctx, h.davit, "mover")
	cmd.Stdout, cmd.Stderr = stdout, os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	fed := make(chan error, 1)
	go func() {
		_, err := io.Copy(input, stdin)
		if err == nil {
			h.moverPeak, err = peakMiB(cmd.Process.Pid)
		}
		fed <- errors.Join(err, input.Close())
	}()
	if err := cmd.Wait(); err != nil {
		return err
	}
	return <-fed
}

func peakMiB(pid int) (float64, error) {
	var kib float64
	_, err := fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), &kib)
	if err != nil {
		return 0, fmt.Errorf("read the peak memory of process %d: %w", pid, err)
	}
	return kib / 1024, nil
}

// procField returns the first value of that name in a file of "name: value" lines, or "".
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if field, value, _ := strings.Cut(line, ":"); strings.TrimSpace(field) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

package operator

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"

	"davit.dev/davit/internal/job"
	"davit.dev/davit/internal/model/report"
)

const (
	// waitsInterval is how often a status is brought up to date with what its run waits for.
	waitsInterval = 2 * time.Second
	mostWaits     = 10
)

// progress logs a workflow's notes and the start of its tasks, and keeps its waits for the status.
type progress struct {
	log logr.Logger

	mu    sync.Mutex
	waits []*waitTask // oldest first
}

func (p *progress) Note(message string) { p.log.Info("Progress", "message", message) }

func (p *progress) Start(name string, unit report.Unit, _ int64) report.Task {
	if p.log.V(1).Info("Task started", "task", name); unit != report.Time {
		return report.SilentTask{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &waitTask{of: p, name: name}
	p.waits = append(p.waits, w)
	return w
}

func (p *progress) waiting() (lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.waits[:min(len(p.waits), mostWaits)] {
		lines = append(lines, job.Shorten(w.name+w.why))
	}
	return lines
}

type waitTask struct {
	report.SilentTask
	of        *progress
	name, why string
}

func (w *waitTask) Detail(text string) {
	w.of.mu.Lock()
	defer w.of.mu.Unlock()
	w.why = ": " + text
}

func (w *waitTask) Done() {
	w.of.mu.Lock()
	defer w.of.mu.Unlock()
	w.of.waits = slices.DeleteFunc(w.of.waits, func(other *waitTask) bool { return other == w })
}

// showWaits keeps status.waiting of the stored resource current, until stop is called.
// The run's own writes of its status clear it.
func (r *runner[T]) showWaits(ctx context.Context, resource T, p *progress) (stop func()) {
	_, status := resource.Run()
	status.Waiting = nil // An earlier attempt's.
	ctx, cancel := context.WithCancel(ctx)
	resource, shown := clone(resource), true
	var showing sync.WaitGroup
	showing.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if lines := p.waiting(); shown || len(lines) > 0 {
				err := amendStatus(ctx, r.operator, resource, func(stored T) {
					_, status := stored.Run()
					status.Waiting = lines
				})
				shown = len(lines) > 0 || err != nil
			}
		}, waitsInterval)
	})
	return func() { cancel(); showing.Wait() }
}

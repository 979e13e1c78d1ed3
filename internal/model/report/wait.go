package report

import (
	"context"
	"time"
)

// quietFor is how long a wait lasts before it is worth showing.
const quietFor = 2 * time.Second

// A Wait shows what a run waits for, and the latest news of it. It is for one goroutine.
type Wait struct {
	what  string
	began time.Time
	task  Task // nil until it is shown
	news  string
}

// StartWait begins the wait for something, named as in "mover shop/davit-backup-x". End it with Done.
func StartWait(what string) *Wait { return &Wait{what: what, began: time.Now()} }

// Continue says that the wait goes on, and why. Each new reason is logged.
func (w *Wait) Continue(ctx context.Context, why string) {
	if time.Since(w.began) < quietFor {
		return
	}
	if w.task == nil {
		w.task = StartTask(ctx, "waiting for "+w.what, Time, 0)
	}
	if why != w.news && why != "" {
		w.news = why
		w.task.Detail(why)
		Notef(ctx, "waiting for %s: %s", w.what, why)
	}
}

// Done ends the display.
func (w *Wait) Done() {
	if w.task != nil {
		w.task.Done()
	}
}

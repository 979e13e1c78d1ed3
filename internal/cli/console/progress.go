package console

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"davit.dev/davit/internal/model/report"
)

// How often a running task logs a line when there is no terminal. A wait may last for hours, and logs its own news.
const (
	logInterval     = 10 * time.Second
	waitLogInterval = time.Minute
)

// Progress shows tasks as bars on a terminal, and as occasional lines elsewhere.
type Progress struct {
	log *Printer

	mu    sync.Mutex
	bars  *mpb.Progress // nil while none are shown
	shown []*mpb.Bar
}

// Note prints a line above the bars.
func (p *Progress) Note(message string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bars != nil {
		_, _ = io.WriteString(p.bars, Printable(message)+"\n")
		return
	}
	p.log.Printf("%s\n", message)
}

// Start shows a task until it is done.
func (p *Progress) Start(name string, unit report.Unit, total int64) report.Task {
	t := &task{name: Printable(name), unit: unit, started: time.Now(), done: make(chan struct{})}
	t.total.Store(total)
	t.Detail("")
	if p.log.terminal {
		go t.draw(p.addBar(t))
	} else {
		go t.logTo(p)
	}
	return t
}

func (p *Progress) addBar(t *task) *mpb.Bar {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bars == nil {
		p.bars = mpb.New(mpb.WithOutput(p.log.w), mpb.WithWidth(16))
	}
	bar := p.bars.AddBar(0, mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(t.name, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return t.counts() })))
	p.shown = append(p.shown, bar)
	return bar
}

// Stop ends the bars, so that something else can be printed or asked.
func (p *Progress) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bars != nil {
		// Shutdown alone would leave the last frame on the screen.
		for _, bar := range p.shown {
			bar.Abort(true)
		}
		p.bars.Wait()
		p.bars, p.shown = nil, nil
	}
}

type task struct {
	name           string
	unit           report.Unit
	started        time.Time
	current, total atomic.Int64
	detail         atomic.Pointer[string]
	done           chan struct{}
	finish         sync.Once
}

func (t *task) Add(n int64)        { t.current.Add(n) }
func (t *task) Detail(text string) { t.detail.Store(&text) }
func (t *task) Done()              { t.finish.Do(func() { close(t.done) }) }

func (t *task) Set(current, total int64) {
	t.current.Store(current)
	t.total.Store(total)
}

func (t *task) counts() string {
	show := func(n int64) string { return fmt.Sprint(n) }
	if t.unit == report.Bytes {
		show = report.Size
	}
	current := t.current.Load()
	text := show(current)
	if t.unit == report.Time {
		text = time.Since(t.started).Round(time.Second).String()
	} else if total := t.total.Load(); total > 0 {
		text += "/" + show(total)
	}
	if seconds := time.Since(t.started).Seconds(); t.unit == report.Bytes && seconds > 1 {
		text += " " + report.Size(int64(float64(current)/seconds)) + "/s"
	}
	if detail := *t.detail.Load(); detail != "" {
		text += " " + Printable(detail)
	}
	return text
}

// every calls tick at an interval until the task is done.
func (t *task) every(interval time.Duration, tick func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			tick()
		case <-t.done:
			return
		}
	}
}

func (t *task) draw(bar *mpb.Bar) {
	t.every(100*time.Millisecond, func() {
		bar.SetTotal(t.total.Load(), false)
		bar.SetCurrent(t.current.Load())
	})
	bar.Abort(true)
}

func (t *task) logTo(p *Progress) {
	interval := logInterval
	if t.unit == report.Time {
		interval = waitLogInterval
	}
	t.every(interval, func() { p.Note(t.name + ": " + t.counts()) })
}

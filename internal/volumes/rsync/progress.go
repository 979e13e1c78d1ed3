package rsync

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A Step is one part of a pass.
type Step string

// The steps, in their order.
const (
	Comparing Step = "comparing"
	Copying   Step = "copying"
	Verifying Step = "verifying"
)

// Progress is how far a pass is. It counts only files that have to be sent, in
// the running attempt.
type Progress struct {
	Step       Step  `json:"step"`
	Bytes      int64 `json:"bytes"`
	TotalBytes int64 `json:"totalBytes"`
	Files      int64 `json:"files"`
	TotalFiles int64 `json:"totalFiles"`
	// Rate is in bytes a second.
	Rate    int64 `json:"rate"`
	Attempt int   `json:"attempt"`
	// LoweredTo is the bandwidth in KB/s that lost connections have led to.
	LoweredTo int `json:"loweredTo,omitempty"`
}

// A meter adds up what the streams report.
type meter struct {
	mu       sync.Mutex
	progress Progress
	copying  time.Time // when this attempt began to copy
	peak     int64     // the best rate that any attempt ended with
}

func (m *meter) update(change func(*Progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.progress)
}

func (m *meter) read() (p Progress) {
	m.update(func(current *Progress) { p = *current })
	p.TotalBytes, p.TotalFiles = max(p.TotalBytes, p.Bytes), max(p.TotalFiles, p.Files)
	return p
}

func (m *meter) startAttempt(n int) {
	m.update(func(p *Progress) {
		m.peak = max(m.peak, p.Rate)
		*p = Progress{Step: Comparing, Attempt: n, LoweredTo: p.LoweredTo}
	})
}

func (m *meter) startCopying(files, bytes int64) {
	m.update(func(p *Progress) {
		p.Step, p.TotalFiles, p.TotalBytes, m.copying = Copying, files, bytes, time.Now()
	})
}

// startVerifying also completes the counts, which rsync may not have reported.
func (m *meter) startVerifying() {
	m.update(func(p *Progress) {
		p.Step, p.Files, p.Bytes = Verifying, max(p.Files, p.TotalFiles), max(p.Bytes, p.TotalBytes)
		p.Rate = int64(float64(p.Bytes) / time.Since(m.copying).Seconds())
	})
}

func (m *meter) setLimit(kilobytes int) { m.update(func(p *Progress) { p.LoweredTo = kilobytes }) }

// peakRate is the best rate seen so far, in bytes a second.
func (m *meter) peakRate() (rate int64) {
	m.update(func(p *Progress) { rate = max(m.peak, p.Rate) })
	return rate
}

// newCounter returns a reader for the output lines of one rsync.
func (m *meter) newCounter() func(line []byte) {
	var bytesSeen, filesSeen int64
	return func(line []byte) {
		size, files, ok := parseProgress(line)
		if !ok {
			return
		}
		size, files = max(size, bytesSeen), max(files, filesSeen)
		m.update(func(p *Progress) {
			p.Bytes, p.Files = p.Bytes+size-bytesSeen, p.Files+files-filesSeen
			p.Rate = int64(float64(p.Bytes) / time.Since(m.copying).Seconds())
		})
		bytesSeen, filesSeen = size, files
	}
}

// parseProgress reads a line such as
//
//	1,234,567  45%  1.23MB/s  0:00:01 (xfr#12, to-chk=3/100)
func parseProgress(line []byte) (size, files int64, ok bool) {
	if !bytes.Contains(line, []byte("% ")) {
		return 0, 0, false
	}
	fields := strings.Fields(string(line))
	if len(fields) < 4 || !strings.HasSuffix(fields[1], "%") || !strings.HasSuffix(fields[2], "B/s") {
		return 0, 0, false
	}
	number := strings.ReplaceAll(fields[0], ",", "")
	scale := 1.0
	if i := strings.IndexByte("KMGTP", fields[0][len(fields[0])-1]); i >= 0 { // --human-readable
		number, scale = number[:len(number)-1], math.Pow(1000, float64(i+1))
	}
	value, err := strconv.ParseFloat(number, 64)
	if len(fields) > 4 {
		files, _ = strconv.ParseInt(strings.Trim(fields[4], "(xfr#,"), 10, 64)
	}
	return int64(value * scale), files, err == nil
}

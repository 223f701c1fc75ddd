package term

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode/utf8"
)

// redrawEvery is the time between frames. Work that takes less shows none.
const redrawEvery = 200 * time.Millisecond

const (
	eraseLine  = "\x1b[K"
	eraseBelow = "\x1b[J"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"
	cursorUp   = "\x1b[%dA"
)

// Progress shows work under way in lines that it redraws and finally erases.
// What is written to it appears above them, and stays. Anywhere but in the
// foreground of a terminal it draws nothing, and only passes writes on.
//
// Its methods may be called concurrently.
type Progress struct {
	w   io.Writer
	tty *os.File // nil if nothing is drawn

	mu      sync.Mutex // guards the fields below, and w
	drawn   bool
	echoOff bool          // whether we turned the terminal's echo off
	paused  *bytes.Buffer // what was written since Pause
	due     time.Time     // when a Counter may draw next
	stop    func()        // ends Show
}

// NewProgress returns a display on w.
func NewProgress(w io.Writer) *Progress {
	p := &Progress{w: w}
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" && inForeground(f) {
		p.tty = f
	}
	return p
}

// Live reports whether p draws. If not, a caller may print a line for each change.
func (p *Progress) Live() bool { return p.tty != nil }

// Width returns the columns that a frame's lines may fill. p must be Live.
func (p *Progress) Width() int {
	width, _ := screenSize(p.tty)
	return width - 1 // eraseLine would take the last column
}

// Write prints above the display. It also works after Clear.
func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused != nil {
		return p.paused.Write(text)
	}
	p.erase()
	return p.w.Write(text)
}

// Counter returns a function that shows one line, such as "sbx: copying: 4 of 8
// (50%)". A total of 0 is unknown. The line goes once done reaches total.
func (p *Progress) Counter(doing string) (update func(done, total int)) {
	return func(done, total int) {
		if done == total {
			p.Clear()
		} else if p.Live() {
			p.count(doing, done, total, time.Now())
		}
	}
}

func (p *Progress) count(doing string, done, total int, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.due) {
		return
	}
	if !p.due.IsZero() {
		line := fmt.Sprintf("sbx: %s: %d", doing, done)
		if total > 0 {
			line += fmt.Sprintf(" of %d (%d%%)", total, int64(done)*100/int64(total))
		}
		p.draw([]string{line})
	}
	p.due = now.Add(redrawEvery)
}

// Show draws what frame returns, again and again until Clear, and erases it while
// the process is suspended. frame returns at most height printable lines, which
// Show cuts to the screen's width. It may take a lock that p's callers hold.
func (p *Progress) Show(frame func(height int) []string) {
	if !p.Live() {
		return
	}
	signals, done := make(chan syscall.Signal), make(chan struct{})
	stopSignals := OnSignal(func(sig syscall.Signal) { signals <- sig }, syscall.SIGWINCH, syscall.SIGTSTP)
	var drawing sync.WaitGroup
	drawing.Go(func() { p.animate(frame, signals, done) })

	p.mu.Lock()
	defer p.mu.Unlock()
	p.stop = sync.OnceFunc(func() {
		stopSignals()
		close(done)
		drawing.Wait()
	})
}

func (p *Progress) animate(frame func(height int) []string, signals <-chan syscall.Signal, done <-chan struct{}) {
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		case sig := <-signals:
			if sig == syscall.SIGTSTP {
				p.suspend()
			}
		}
		_, height := screenSize(p.tty)
		p.redraw(frame(height - 1)) // one line is left for what was last written
	}
}

func (p *Progress) suspend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restore()
	Suspend()
}

func (p *Progress) redraw(lines []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused != nil || !inForeground(p.tty) {
		return
	}
	p.echoOff = p.echoOff || setEcho(p.tty, false) // an echoed key would move the cursor
	p.draw(lines)
}

// Pause leaves the terminal to another program, and buffers writes until Resume.
func (p *Progress) Pause() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restore()
	p.paused = new(bytes.Buffer)
}

// Resume prints what was written since Pause, if that was called.
func (p *Progress) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.paused != nil {
		_, _ = p.paused.WriteTo(p.w)
		p.paused = nil
	}
}

// Clear ends Show, and leaves the terminal as it was. It may be called again, but
// not with a lock that Show's frame takes.
func (p *Progress) Clear() {
	p.mu.Lock()
	stop := p.stop
	p.mu.Unlock()
	if stop != nil {
		stop()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restore()
	p.due = time.Time{}
}

// draw leaves the cursor on the first line. A terminal keeps it there when a
// resize folds the lines, so erasing needs no count of them.
func (p *Progress) draw(lines []string) {
	width := p.Width()
	fitted := make([]string, len(lines))
	for i, line := range lines {
		fitted[i] = fitWidth(line, width)
	}
	frame := "\r" + wrapOff + strings.Join(fitted, eraseLine+"\r\n") + eraseBelow + "\r" + wrapOn
	if len(lines) > 1 {
		frame += fmt.Sprintf(cursorUp, len(lines)-1)
	}
	fmt.Fprint(p.w, frame)
	p.drawn = true
}

func (p *Progress) erase() {
	if p.drawn {
		fmt.Fprint(p.w, "\r"+eraseBelow)
		p.drawn = false
	}
}

func (p *Progress) restore() {
	p.erase()
	if p.echoOff {
		setEcho(p.tty, true)
		p.echoOff = false
	}
}

// fitWidth cuts a line to width cells. It counts every character from the first
// wide script on as two, so at worst it cuts early.
func fitWidth(line string, width int) string {
	const firstWide, ellipsis = 0x1100, '…'
	cells, fits := 0, 0
	for i, r := range line {
		cells++
		if r >= firstWide && r != ellipsis {
			cells++
		}
		switch {
		case cells > width:
			return line[:fits] + string(ellipsis)
		case cells < width:
			fits = i + utf8.RuneLen(r)
		}
	}
	return line
}

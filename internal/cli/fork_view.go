package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"sbx/internal/audit"
	"sbx/internal/text/printable"
	"sbx/internal/text/units"
)

const (
	eraseLine  = "\x1b[K"
	eraseBelow = "\r\x1b[J"
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"
)

// A forkView shows running forks: as a table in a terminal, and otherwise as a
// line for each change. What is written to it appears above the table.
//
// Between frames the cursor rests on the table's first line. A terminal keeps it
// there when a resize folds the lines, so erasing needs no count of them.
type forkView struct {
	w    io.Writer
	tty  *os.File // nil for plain lines
	stop func()   // ends the drawing

	mu    sync.Mutex // guards the fields below, and w
	table forkTable
	drawn bool
	muted bool          // whether we turned the terminal's echo off
	held  *bytes.Buffer // what waits while an editor has the terminal
}

func newForkView(w io.Writer) *forkView {
	v := &forkView{w: w, stop: func() {}}
	if f, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" && inForeground(f) {
		v.tty = f
	}
	return v
}

func inForeground(tty *os.File) bool {
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

func (v *forkView) Write(p []byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.out().Write(p)
}

// out makes room for lines that stay.
func (v *forkView) out() io.Writer {
	if v.held != nil {
		return v.held
	}
	v.erase()
	return v.w
}

func (v *forkView) erase() {
	if v.drawn {
		fmt.Fprint(v.w, eraseBelow)
		v.drawn = false
	}
}

// leave gives the terminal back as it was.
func (v *forkView) leave() {
	v.erase()
	if v.muted {
		setEcho(v.tty, true)
		v.muted = false
	}
}

// setEcho reports whether it changed anything.
func setEcho(tty *os.File, on bool) bool {
	modes, err := unix.IoctlGetTermios(int(tty.Fd()), getModes)
	if err != nil || (modes.Lflag&unix.ECHO != 0) == on {
		return false
	}
	modes.Lflag ^= unix.ECHO
	return unix.IoctlSetTermios(int(tty.Fd()), setModesAndFlush, modes) == nil
}

func (v *forkView) say(format string, args ...any) {
	fmt.Fprintln(v.out(), "sbx:", printable.Line(fmt.Sprintf(format, args...)))
}

func (v *forkView) begin(b audit.Batch) {
	v.mu.Lock()
	defer v.mu.Unlock()
	b.Forks = slices.Clone(b.Forks)
	v.table = forkTable{b, map[int]string{}}
	v.say("batch %s: %s from %s; to read along: sbx fork logs -f %[1]s", b.ID, units.Count(len(b.Forks), "fork"), describeBase(b))
	if v.tty != nil {
		done := make(chan struct{})
		var drawing sync.WaitGroup
		drawing.Go(func() { v.animate(done) })
		v.stop = sync.OnceFunc(func() { close(done); drawing.Wait() })
	}
}

func (v *forkView) change(f audit.Fork, doing string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	i := slices.IndexFunc(v.table.Forks, func(old audit.Fork) bool { return old.Number == f.Number })
	if i < 0 {
		return
	}
	if v.tty == nil {
		for _, news := range forkNews(v.table.Forks[i], f) {
			v.say("fork %d: %s", f.Number, news)
		}
	}
	f.Denied = slices.Clone(f.Denied)
	v.table.Forks[i], v.table.doing[f.Number] = f, cmp.Or(doing, v.table.doing[f.Number])
}

// forkNews says what has happened to a fork that is worth a line.
func forkNews(old, f audit.Fork) (news []string) {
	for _, host := range f.Denied[:min(len(f.Denied), maxSummaryRows)] {
		if !slices.Contains(old.Denied, host) {
			news = append(news, "denied "+host)
		}
	}
	switch {
	case f.Status == old.Status:
	case f.Status == audit.ForkRunning:
		news = append(news, "running; its log is "+f.Log)
	case f.Duration > 0:
		news = append(news, fmt.Sprintf("%s after %s", f.Status, forkTime(f.Duration)))
	default:
		news = append(news, string(f.Status))
	}
	if f.CheckExit != nil && old.CheckExit == nil {
		news = append(news, "check "+checkVerdict(f))
	}
	if f.PullRequest != old.PullRequest {
		news = append(news, "opened "+f.PullRequest)
	}
	return news
}

// animate draws the table until done, and takes it away while sbx is suspended.
func (v *forkView) animate(done <-chan struct{}) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTSTP)
	defer signal.Stop(signals)
	ticker := time.NewTicker(progressEvery)
	defer ticker.Stop()
	for {
		var sig os.Signal
		select {
		case <-done:
			return
		case <-ticker.C:
		case sig = <-signals:
		}
		v.mu.Lock()
		if sig == syscall.SIGTSTP {
			v.leave()
			suspend()
		}
		v.draw()
		v.mu.Unlock()
	}
}

func (v *forkView) draw() {
	if v.held != nil || !inForeground(v.tty) {
		return
	}
	v.muted = v.muted || setEcho(v.tty, false) // an echoed key would move the cursor
	width, height, err := term.GetSize(int(v.tty.Fd()))
	if err != nil || width == 0 || height == 0 {
		width, height = 80, 24
	}
	// One line is left for what was last said, and one column for eraseLine.
	lines := v.table.lines(width-1, height-1, time.Now())
	frame := "\r" + wrapOff + strings.Join(lines, eraseLine+"\r\n") + "\x1b[J\r" + wrapOn
	if len(lines) > 1 {
		frame += fmt.Sprintf("\x1b[%dA", len(lines)-1)
	}
	fmt.Fprint(v.w, frame)
	v.drawn = true
}

// hold leaves the terminal alone until resume.
func (v *forkView) hold() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.leave()
	v.held = new(bytes.Buffer)
}

func (v *forkView) resume() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.held != nil {
		_, _ = v.held.WriteTo(v.w)
		v.held = nil
	}
}

// close takes the table away. The view can still be written to.
func (v *forkView) close() {
	v.stop()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.leave()
}

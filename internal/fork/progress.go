package fork

import (
	"slices"
	"strings"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/hint"
)

// What a sandbox says can fill only so much of a record.
const (
	maxDenied = 100
	maxError  = 2000
)

// show changes the fork's record and tells the watcher. It returns a copy.
func (f *fork) show(doing string, change func(*audit.Fork)) audit.Fork {
	f.batch.mu.Lock()
	defer f.batch.mu.Unlock()
	change(f.row)
	if changed := f.batch.watch.Changed; changed != nil {
		changed(*f.row, doing)
	}
	return *f.row
}

// save is show for a change that must outlast sbx.
func (f *fork) save(change func(*audit.Fork)) {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.batch.store(f.show("", change))
}

// fail adds err to what went wrong with the fork.
func (f *fork) fail(err error) {
	text := err.Error()
	if advice := hint.Of(err); advice != "" {
		text += " (" + advice + ")"
	}
	text = worklog.Clip(text, maxError)
	f.log.Note("error", text)
	f.save(func(row *audit.Fork) {
		if row.Error != "" {
			row.Error += "; "
		}
		row.Error += strings.ReplaceAll(text, "\n", "; ")
	})
}

// event logs and shows what an agent did. Its counts are saved once a turn.
func (f *fork) event(e headless.Event) {
	doing := f.log.Event(e)
	f.saving.Lock()
	defer f.saving.Unlock()
	var newTurn bool
	row := f.show(doing, func(row *audit.Fork) {
		newTurn = row.Turns < e.Turns && e.Turns <= f.request.MaxTurns // a flood of turns must not become one of writes
		count(row, e.Turns, e.Tokens)
	})
	if newTurn {
		f.batch.store(row)
	}
}

func count(row *audit.Fork, turns int, t headless.Tokens) {
	row.Turns, row.InputTokens, row.OutputTokens, row.CacheTokens = turns, t.Input, t.Output, t.CacheRead+t.CacheWrite
}

func (f *fork) denied(hostPort, reason string) {
	f.log.Add("denied", hostPort+" ("+reason+")")
	f.saving.Lock()
	defer f.saving.Unlock()
	var added bool
	row := f.show(worklog.Headline("denied "+hostPort), func(row *audit.Fork) { added = addDenied(row, hostPort) })
	if added {
		f.batch.store(row)
	}
}

func addDenied(row *audit.Fork, hostPort string) bool {
	if len(row.Denied) >= maxDenied || slices.Contains(row.Denied, hostPort) {
		return false
	}
	row.Denied = append(row.Denied, hostPort)
	return true
}

// lines returns a writer that logs and shows a program's output.
func (f *fork) lines(label string) *worklog.Lines {
	return &worklog.Lines{Each: func(lines, last string) {
		f.log.Add(label, lines)
		if last != "" {
			f.show(worklog.Headline(last), func(*audit.Fork) {})
		}
	}}
}

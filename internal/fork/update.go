package fork

import (
	"slices"
	"strings"

	"sbx/internal/agent/headless"
	"sbx/internal/agent/worklog"
	"sbx/internal/audit"
	"sbx/internal/hint"
)

// These limit what a sandbox can put in a fork's record.
const (
	maxDenied = 100
	maxError  = 2000
)

// update changes the fork's record and notifies the watcher. It returns a copy.
func (f *fork) update(activity string, change func(*audit.Fork)) audit.Fork {
	f.batch.mu.Lock()
	defer f.batch.mu.Unlock()
	change(f.row)
	if changed := f.batch.watch.Changed; changed != nil {
		changed(*f.row, activity)
	}
	return *f.row
}

// save is update for a change that must also be stored.
func (f *fork) save(change func(*audit.Fork)) {
	f.saveMu.Lock()
	defer f.saveMu.Unlock()
	f.batch.store(f.update("", change))
}

// saveIf is update for a change that reports whether it must be stored.
func (f *fork) saveIf(activity string, change func(*audit.Fork) bool) {
	f.saveMu.Lock()
	defer f.saveMu.Unlock()
	var store bool
	if row := f.update(activity, func(row *audit.Fork) { store = change(row) }); store {
		f.batch.store(row)
	}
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

func (f *fork) showActivity(headline string) { f.update(headline, func(*audit.Fork) {}) }

// onEvent shows what an agent did. Its counts are saved once a turn.
func (f *fork) onEvent(e headless.Event, activity string) {
	f.saveIf(activity, func(row *audit.Fork) bool {
		newTurn := row.Turns < e.Turns && e.Turns <= f.request.MaxTurns // forged turns must not cause endless writes
		setUsage(row, e.Turns, e.Tokens)
		return newTurn
	})
}

func setUsage(row *audit.Fork, turns int, t headless.Tokens) {
	row.Turns, row.InputTokens, row.OutputTokens, row.CacheTokens = turns, t.Input, t.Output, t.CacheRead+t.CacheWrite
}

func (f *fork) onDenied(hostPort string) {
	f.saveIf(worklog.Headline("denied "+hostPort), func(row *audit.Fork) bool { return addDenied(row, hostPort) })
}

func addDenied(row *audit.Fork, hostPort string) bool {
	if len(row.Denied) >= maxDenied || slices.Contains(row.Denied, hostPort) {
		return false
	}
	row.Denied = append(row.Denied, hostPort)
	return true
}
